"""The node that an instance template would make."""

import pytest
from structlog.testing import capture_logs

from nodeherd.model import keys
from nodeherd.model.groups import GroupOptions, Price
from nodeherd.model.selectors import Taint
from tests.support.gce import ZONE, Project

MIB = 2**20
GIB = 2**30
BOOT_DISK = {"boot": True, "initializeParams": {"diskSizeGb": "100"}}
LOCAL_SSD = {"type": "SCRATCH", "initializeParams": {"diskType": "local-ssd"}}


def described(variables="", machine_type="n2-custom-4-16384", **properties):
    gce = Project()
    properties = {"machineType": machine_type, "disks": [BOOT_DISK]} | properties
    gce.launch_from(f"AUTOSCALER_ENV_VARS: {variables}", **properties)
    return gce.poll()


def test_a_template_from_kube_env():
    gce = Project(price="n2-custom-4-16384=0.21")
    gce.launch_from(
        "KUBELET_KEY: secret\nNODE_LABELS: old=1\nAUTOSCALER_ENV_VARS: >-\n"
        "  kube_reserved=cpu=80m,memory=2Gi,ephemeral-storage=41Gi; arch=arm64;\n"
        "  node_labels='pool=a,clusterautoscaler-nodetemplate-resources.fpga=2';\n"
        "  node_taints=a=b:NoSchedule,c:NoExecute;evictionHard=memory.available=500Mi;\n"
        "  autoscaling_options=maxnodeprovisiontime=20m\n",
        machineType="n2-custom-4-16384",
        disks=[{"boot": True, "initializeParams": {"diskSizeGb": "100"}}],
        guestAccelerators=[{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}],
    )
    general = gce.poll()
    allocatable = general.template.allocatable
    assert allocatable.pop("memory") // MIB == 16384 - 256 - 16 - 64 - 29 - 2048 - 500
    assert allocatable.pop("ephemeral-storage") / GIB == pytest.approx(94 * 0.9 - 41)
    assert allocatable == {"cpu": 3920, "pods": 110, "nvidia.com/gpu": 2, "fpga": 2}
    assert general.template.taints == (Taint("a", "NoSchedule", "b"), Taint("c", "NoExecute"))
    assert general.template.labels.items() >= {("pool", "a"), (keys.ARCH, "arm64")}
    assert "old" not in general.template.labels
    assert (general.options, general.price) == (
        GroupOptions(max_node_provision_time=1200),
        Price(0.21),
    )


def test_prepaid_nodes_are_read_from_the_metadata():
    gce = Project()
    gce.configure(allInstancesConfig={"properties": {"metadata": {"nodeherd-prepaid": "3"}}})
    assert gce.poll().prepaid == 3


def test_the_older_entries_serve_and_a_group_can_override_its_template():
    gce = Project()
    gce.launch_from("NODE_LABELS: pool=template", machineType="custom-16-65536")
    kube_env = "NODE_LABELS: pool=a\nKUBELET_TEST_ARGS: --kube-reserved=cpu=1 --max-pods=32"
    selections = {"a": {"machineTypes": ["custom-8-8192", "custom-4-16384"]}}
    gce.configure(
        allInstancesConfig={"properties": {"metadata": {"kube-env": kube_env}}},
        instanceFlexibilityPolicy={"instanceSelections": selections},
    )
    template = gce.poll().template
    assert (template.allocatable["cpu"], template.allocatable["pods"]) == (3000, 32)
    assert template.capacity["memory"] < 8 * GIB
    assert template.labels["pool"] == "a"


@pytest.mark.parametrize("kube_env", ["KEY: secret: [", "- secret"])
def test_an_unreadable_kube_env_is_reported_without_its_text(kube_env):
    gce = Project()
    gce.launch_from(kube_env, machineType="custom-2-4096")
    with capture_logs() as logs:
        assert gce.poll().template.allocatable["cpu"] == 2000
    assert len(logs) == 1
    assert "secret" not in str(logs)


def test_a_gke_pools_template_has_the_labels_of_its_nodes():
    pool = "cloud.google.com/gke-nodepool=web,cloud.google.com/gke-spot=true"
    gce = Project()
    gce.launch_from(
        'ALLOCATE_NODE_CIDRS: "true"\n'
        "AUTOSCALER_ENV_VARS: kube_reserved=cpu=1060m,memory=1019Mi,ephemeral-storage=41Gi;"
        f"node_labels={pool};os=linux;os_distribution=cos;evictionHard=;arch=amd64\n"
        "KUBELET_ARGS: --v=2 --cloud-provider=external\n"
        f"  --max-pods=32 --node-labels={pool}\n"
        "ZONE: one\nZONE: repeated\n",
        machineType="e2-custom-medium-4096",
        disks=[BOOT_DISK],
        scheduling={"provisioningModel": "SPOT"},
    )
    general = gce.poll()
    assert general.template.labels == {
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/instance-type": "e2-custom-medium-4096",
        "beta.kubernetes.io/os": "linux",
        "cloud.google.com/gke-nodepool": "web",
        "cloud.google.com/gke-spot": "true",
        "failure-domain.beta.kubernetes.io/region": "europe-west1",
        "failure-domain.beta.kubernetes.io/zone": ZONE,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "e2-custom-medium-4096",
        "topology.gke.io/zone": ZONE,
        "topology.kubernetes.io/region": "europe-west1",
        "topology.kubernetes.io/zone": ZONE,
    }
    assert (general.template.allocatable["cpu"], general.template.allocatable["pods"]) == (940, 32)
    assert (general.spot, general.warnings) == (True, ())
    assert {instance.zone for instance in general.instances} == {ZONE}


def test_only_what_is_guessed_has_a_nominal_size():
    advertised = {"cpu": 4000, "memory": 16 * GIB, "ephemeral-storage": 100 * GIB}
    assert described().nominal == advertised
    # The kernel's share of memory and the system's share of the disk are still guesses.
    reserved = described("kube_reserved=cpu=80m,memory=2Gi,ephemeral-storage=41Gi")
    assert reserved.nominal == {"memory": 16 * GIB, "ephemeral-storage": 100 * GIB}
    assert described("extended_resources=cpu=3,memory=9Gi", disks=[]).nominal == {}


def test_flexible_types_are_listed_and_have_the_least_nominal_size():
    gce = Project()
    gce.launch_from("", machineType="custom-16-65536")
    selections = {"a": {"machineTypes": ["custom-8-8192", "custom-4-16384"]}}
    assert gce.poll().instance_types == ()
    gce.configure(instanceFlexibilityPolicy={"instanceSelections": selections})
    general = gce.poll()
    assert general.instance_types == ("custom-4-16384", "custom-8-8192")
    assert general.nominal == {"cpu": 4000, "memory": 8 * GIB}


def test_ephemeral_storage_on_local_ssds():
    disks = [BOOT_DISK, LOCAL_SSD, LOCAL_SSD]
    general = described("ephemeral_storage_local_ssd_count=2", disks=disks)
    assert general.nominal["ephemeral-storage"] == 750 * GIB
    # Cluster Autoscaler's authors measured 736.9 GiB on GKE.
    assert 725 < general.template.capacity["ephemeral-storage"] / GIB < 736.9
    assert described(disks=disks).nominal["ephemeral-storage"] == 100 * GIB


@pytest.mark.parametrize(
    ("features", "cpu"),
    [
        ({"threadsPerCore": 1}, 4000),
        ({"threadsPerCore": 2}, 8000),
        ({"visibleCoreCount": 3}, 6000),
        ({"visibleCoreCount": 3, "threadsPerCore": 1}, 3000),
    ],
)
def test_a_template_may_hide_threads_or_cores(features, cpu):
    general = described(machine_type="n2-custom-8-16384", advancedMachineFeatures=features)
    assert (general.template.allocatable["cpu"], general.nominal["cpu"]) == (cpu, 8000)


def test_a_shared_gpu_counts_once_for_each_client():
    gpus = [{"acceleratorType": "nvidia-l4", "acceleratorCount": 2}]
    shared = "node_labels=cloud.google.com/gke-max-shared-clients-per-gpu=3"
    assert described(shared, guestAccelerators=gpus).template.allocatable["nvidia.com/gpu"] == 6


def test_a_count_that_is_no_number_is_skipped_with_a_warning():
    general = described("ephemeral_storage_local_ssd_count=two")
    assert general.nominal["ephemeral-storage"] == 100 * GIB
    assert "ephemeral_storage_local_ssd_count" in general.warnings[0]
