title: nodeherd actuator
description: Adds and removes the machines of managed instance groups.
stage: GA
includedPermissions:
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - compute.instanceGroupManagers.update
  - compute.regions.get
  - compute.zoneOperations.get
