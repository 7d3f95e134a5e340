"""Labels, annotations, taints and ConfigMaps that nodeherd reads or writes."""

import hashlib
import re

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
LEGACY_ZONE = "failure-domain.beta.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
INSTANCE_TYPE_LABELS = (INSTANCE_TYPE, "beta.kubernetes.io/instance-type")
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
ACCELERATOR_LABELS = ("k8s.amazonaws.com/accelerator", "cloud.google.com/gke-accelerator")
TEMPLATE_HASH = "pod-template-hash"

AUTOSCALER = "cluster-autoscaler.kubernetes.io/"
NODE_TEMPLATE_TAG = "k8s.io/cluster-autoscaler/node-template/"
DELAY_DELETION = "delay-deletion." + AUTOSCALER
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"

# Load balancers drop a node that carries exactly this key.
RETIRING_TAINT = "ToBeDeletedByClusterAutoscaler"
CANDIDATE_TAINT = "DeletionCandidateOfClusterAutoscaler"
# With this prefix, Cluster Autoscaler too takes the node for one that is still starting.
HOLD_TAINT = f"startup-taint.{AUTOSCALER}nodeherd"
RETIREMENT_MARK = "nodeherd/retirement"
DISRUPTION_MARK = "nodeherd/disruption"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
# A copy of the cost that we wrote. Any other cost is someone else's.
OUR_DELETION_COST = "nodeherd/deletion-cost"
DELETION_COSTS = frozenset((DELETION_COST, OUR_DELETION_COST))
# On a pod template: the drain for which its Deployment was last restarted.
RESTART_MARKER = "nodeherd/restarted-for"
# "false" on a Deployment keeps it from being restarted.
SURGE = "nodeherd/surge"
# Tells an advised group's nodes from its model's, where they must share the model's own label.
GROUP_LABEL = "nodeherd/group"

# Prefixes of the annotations that records keep. Any other could hold a secret.
READ_ANNOTATIONS = (
    AUTOSCALER,
    DELAY_DELETION,
    DELETION_COST,
    DO_NOT_DISRUPT,
    "cyclops.atlassian.com/",
    "nodeherd/",
)

# The label of the pods of nodeherd itself.
OWN_PODS = ("app.kubernetes.io/name", "nodeherd")
WATCHER_LEASE = "nodeherd-watcher"

PAUSES_CONFIG = "nodeherd-pauses"
TEMPLATES_CONFIG = "nodeherd-templates"
PROTECTED_INSTANCES_CONFIG = "nodeherd-shields"
PRIORITIES_CONFIG = "cluster-autoscaler-priority-expander"
READ_CONFIGS = (PAUSES_CONFIG, TEMPLATES_CONFIG, PROTECTED_INSTANCES_CONFIG, PRIORITIES_CONFIG)


def config_entry(name: str) -> str:
    """A ConfigMap key for a group's name, which may hold any character."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,199}", name):
        return name
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", name)[-100:]
    return f"{readable}.{hashlib.blake2b(name.encode(), digest_size=6).hexdigest()}"
