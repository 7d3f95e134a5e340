"""The kinds that only cycling reads. A cluster may have none of the custom ones."""

from nodeherd.kube.kinds import Kind, Resource
from nodeherd.model.cycling import CycleRequest, CyclopsLock, NodeGroup, Revision

API_GROUP = "atlassian.com"
API_VERSION = f"{API_GROUP}/v1"

REQUESTS = Kind("CycleNodeRequest", API_GROUP, "cyclenoderequests", True, CycleRequest)
NODE_GROUPS = Kind("NodeGroup", API_GROUP, "nodegroups", False, NodeGroup)
STATUSES = Resource("CycleNodeStatus", API_GROUP, "cyclenodestatuses", True)
REVISIONS = Kind("ControllerRevision", "apps", "controllerrevisions", True, Revision)
# List it by name: it is one ConfigMap.
LOCK = Kind("ConfigMap", "", "configmaps", True, CyclopsLock)


def request_path(key: str) -> str:
    namespace, _, name = key.partition("/")
    return f"{REQUESTS.path_in(namespace)}/{name}"
