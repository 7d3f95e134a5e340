title: nodeherd watcher
description: Reads managed instance groups and their templates.
stage: GA
includedPermissions:
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - compute.instanceTemplates.get
  - compute.machineTypes.get
  - compute.regions.get
