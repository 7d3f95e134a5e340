"""The calls of the simulated AWS: their effects, limits and faults."""

import threading

import pytest
from botocore.exceptions import ConnectionClosedError

from nodeherd_lab.datacenter import Chooser
from tests.lab.aws_world import BOOT, INVALID, WEB, World, refusal
from tests.support.lab_clients import aws_client
from tests.support.records import group


def test_tags_describe_the_group(world):
    template = "k8s.io/cluster-autoscaler/node-template/"
    assert {tag["Key"]: tag["Value"] for tag in world.web()["Tags"]} == {
        "k8s.io/cluster-autoscaler/enabled": "true",
        "k8s.io/cluster-autoscaler/lab": "owned",
        template + "label/pool": "web",
        template + "taint/web": ":NoSchedule",
        template + "resources/cpu": "4",
        template + "resources/memory": "16Gi",
        template + "resources/pods": "110",
        "nodeherd/price-per-hour": "0.2",
    }


def test_tags_are_text_and_filters_find_them(world):
    value = "<a> & é, 1+1=2"
    world.scaling.create_or_update_tags(Tags=[{"ResourceId": "web", "Key": "k", "Value": value}])

    def found(name, wanted):
        filters = [{"Name": name, "Values": [wanted]}]
        return len(world.scaling.describe_auto_scaling_groups(Filters=filters)["AutoScalingGroups"])

    assert (found("tag:k", value), found("tag:k", "x"), found("tag-key", "k")) == (1, 0, 1)
    assert refusal(found, "colour", "x") == INVALID
    [tag] = world.scaling.describe_tags(Filters=[{"Name": "key", "Values": ["k"]}])["Tags"]
    assert tag["Value"] == value
    many = [{"ResourceId": "web", "Key": f"k{number}"} for number in range(42)]
    assert refusal(world.scaling.create_or_update_tags, Tags=many) == (400, "LimitExceeded")
    world.scaling.delete_tags(Tags=[{"ResourceId": "web", "Key": "k"}])
    assert found("tag-key", "k") == 0


def test_instances_take_time_to_come_and_go(world):
    world.resize(3)
    world.terminate(world.ids()[0])
    assert world.states() == ["Terminating", "InService", "Pending"]
    world.now += BOOT
    assert world.states() == ["InService", "InService"]
    assert world.aws.terminations[0].chosen_by == Chooser.CALLER


def test_bounds_hold(world):
    assert refusal(world.resize, 5) == refusal(world.resize, 0) == INVALID
    update = world.scaling.update_auto_scaling_group
    assert refusal(update, **WEB, MinSize=5) == INVALID
    update(**WEB, MinSize=3)
    assert world.web()["DesiredCapacity"] == 3
    assert refusal(world.terminate, world.ids()[0]) == INVALID
    assert refusal(world.detach, world.ids()[:1], decrement=True) == INVALID
    assert world.aws.terminations == []
    world.terminate(world.ids()[0], decrement=False)
    assert world.states() == ["Terminating", "InService", "Pending", "Pending"]


def test_an_instance_is_terminated_only_once(world):
    world.resize(4)
    first = world.ids()[0]
    world.terminate(first)
    assert refusal(world.terminate, first) == (400, "ScalingActivityInProgress")
    world.now += BOOT
    assert refusal(world.terminate, first) == INVALID
    assert world.aws.desired("web") == 3


def test_protection_only_defers_the_clouds_choice(world):
    world.resize(3)
    idle, busy, new = world.aws.machines("web")
    busy.pods = {"shop/a", "shop/b"}
    assert refusal(world.protect, [idle.id, new.id]) == INVALID
    world.protect([idle.id, busy.id])
    world.resize(1)
    assert [each.machine for each in world.aws.terminations] == [new]
    world.protect([idle.id, busy.id], on=False)
    last = world.aws.terminations[-1]
    assert (last.machine, last.chosen_by, last.pods) == (busy, "cloud", ("shop/a", "shop/b"))


def test_detach_replaces_and_attach_grows(world):
    old = world.ids()[:1]
    world.detach(old)
    assert world.states() == ["Detaching", "InService", "Pending"]
    assert refusal(world.detach, old, decrement=True) == INVALID
    world.now += BOOT
    world.resize(4)
    assert refusal(world.scaling.attach_instances, **WEB, InstanceIds=old) == INVALID
    world.terminate(world.ids()[-1])
    world.scaling.attach_instances(**WEB, InstanceIds=old)
    assert world.aws.desired("web") == 4
    world.terminate(world.ids()[-1])
    assert refusal(world.scaling.attach_instances, **WEB, InstanceIds=old) == INVALID


def test_a_member_terminated_through_ec2_is_replaced(world):
    first = world.ids()[:1]
    [change] = world.ec2.terminate_instances(InstanceIds=first)["TerminatingInstances"]
    assert change["CurrentState"]["Name"] == "shutting-down"
    world.now += BOOT
    [reservation] = world.ec2.describe_instances(InstanceIds=first)["Reservations"]
    assert reservation["Instances"][0]["State"]["Name"] == "terminated"
    assert world.states() == ["InService", "InService"]
    missing = refusal(world.ec2.terminate_instances, InstanceIds=["i-0"])
    assert missing == (400, "InvalidInstanceID.NotFound")


def test_an_instance_keeps_the_version_it_was_launched_from(world):
    named = {"LaunchTemplateName": "web"}
    world.ec2.create_launch_template_version(
        **named, SourceVersion="1", LaunchTemplateData={"ImageId": "ami-new"}
    )
    world.resize(3)
    [default] = world.ec2.describe_launch_template_versions(Versions=["$Default"])[
        "LaunchTemplateVersions"
    ]
    assert default["VersionNumber"] == 1
    world.ec2.modify_launch_template(**named, DefaultVersion="2")
    [template] = world.ec2.describe_launch_templates()["LaunchTemplates"]
    assert (template["DefaultVersionNumber"], template["LatestVersionNumber"]) == (2, 2)
    versions = [each["LaunchTemplate"]["Version"] for each in world.web()["Instances"]]
    assert versions == ["1", "1", "2"]
    filters = [{"Name": "tag:aws:ec2launchtemplate:version", "Values": ["2"]}]
    [reservation] = world.ec2.describe_instances(Filters=filters)["Reservations"]
    assert reservation["Instances"][0]["ImageId"] == "ami-new"
    missing = refusal(world.ec2.describe_launch_template_versions, **named, Versions=["3"])
    assert missing == (400, "InvalidLaunchTemplateId.VersionNotFound")


def test_the_catalog_matches_the_machines(world):
    [kind] = world.ec2.describe_instance_types(InstanceTypes=["lab.5c17g"])["InstanceTypes"]
    assert (kind["VCpuInfo"]["DefaultVCpus"], kind["MemoryInfo"]["SizeInMiB"]) == (5, 17 * 1024)
    assert world.ec2.describe_images()["Images"][0]["Architecture"] == "x86_64"

    def with_cores(least):
        return world.ec2.get_instance_types_from_instance_requirements(
            ArchitectureTypes=["x86_64"],
            VirtualizationTypes=["hvm"],
            InstanceRequirements={"VCpuCount": {"Min": least}, "MemoryMiB": {"Min": 0}},
        )["InstanceTypes"]

    assert (with_cores(5), with_cores(6)) == ([{"InstanceType": "lab.5c17g"}], [])


def test_what_tests_plant_is_described(world, front):
    world.aws.account.instance_refreshes["web"] = [{"Status": "InProgress"}]
    [refresh] = world.scaling.describe_instance_refreshes(**WEB)["InstanceRefreshes"]
    assert refresh["Status"] == "InProgress"
    describe = aws_client(front.url, "eks").describe_nodegroup
    named = {"clusterName": "lab", "nodegroupName": "web"}
    assert refusal(describe, **named) == (404, "ResourceNotFoundException")
    world.aws.account.eks_nodegroups["web"] = {"labels": {"team": "shop"}}
    assert describe(**named)["nodegroup"]["labels"] == {"team": "shop"}


def test_other_services_refuse_in_their_own_words(world, front):
    pricing = aws_client(front.url, "pricing")
    assert refusal(pricing.describe_services, ServiceCode="AmazonEC2") == (400, "InvalidAction")
    assert refusal(world.ec2.describe_vpcs) == (400, "InvalidAction")


def test_lists_are_paged_and_limited(front):
    others = [group(f"g{number}") for number in range(60)]
    world = World(front, [group("web", target_size=60, zones=("a", "b")), *others])
    scaling, ids = world.scaling, world.ids()

    def page_sizes(operation, field):
        return [len(page[field]) for page in scaling.get_paginator(operation).paginate()]

    assert page_sizes("describe_auto_scaling_groups", "AutoScalingGroups") == [50, 11]
    assert page_sizes("describe_auto_scaling_instances", "AutoScalingInstances") == [50, 10]
    assert refusal(scaling.describe_auto_scaling_groups, MaxRecords=101) == INVALID
    assert refusal(scaling.describe_auto_scaling_groups, NextToken="x") == (400, "InvalidNextToken")
    assert refusal(scaling.describe_auto_scaling_instances, InstanceIds=ids[:51]) == INVALID
    assert refusal(world.protect, ids[:51]) == refusal(world.detach, ids[:21]) == INVALID
    world.protect(ids[:50])
    world.detach(ids[:20], decrement=True)
    assert [machine.zone for machine in world.aws.machines()].count("a") == 30


def test_a_suspended_group_launches_nothing(world):
    world.scaling.suspend_processes(**WEB, ScalingProcesses=["Launch"])
    world.resize(3)
    assert len(world.states()) == 2
    world.scaling.resume_processes(**WEB)
    assert len(world.states()) == 3


def test_launches_fail_without_capacity_and_land_later(world):
    world.aws.datacenter.run_out_of_capacity("web", after=1)
    world.resize(4)
    assert len(world.states()) == 3
    newest = world.scaling.describe_scaling_activities(**WEB)["Activities"][0]
    assert newest["StatusCode"] == "Failed"
    assert "sufficient lab.5c17g capacity" in newest["StatusMessage"]
    world.aws.datacenter.restore_capacity("web")
    assert len(world.states()) == 4


def test_reads_lag_by_exactly_the_stated_time(world):
    world.aws.faults.read_lag = 30
    world.resize(3)
    world.now += 29.9
    assert (world.web()["DesiredCapacity"], len(world.states())) == (2, 2)
    assert len(world.ec2.describe_instances()["Reservations"]) == 2
    world.now += 0.2
    assert world.states() == ["InService", "InService", "Pending"]


def test_a_failed_call_does_nothing(world):
    world.aws.faults.throttle(times=2)
    assert refusal(world.resize, 3) == (400, "Throttling")
    assert refusal(world.ec2.describe_instances) == (503, "RequestLimitExceeded")
    world.aws.faults.fail("SetDesiredCapacity", "ResourceContention")
    assert refusal(world.resize, 3) == (500, "ResourceContention")
    assert world.web()["DesiredCapacity"] == 2
    errors = [call.error for call in world.aws.calls_to("SetDesiredCapacity")]
    assert errors == ["Throttling", "ResourceContention"]


def test_a_call_whose_reply_is_lost_still_happens(world):
    world.aws.faults.lose_reply("SetDesiredCapacity")
    with pytest.raises(ConnectionClosedError):
        world.resize(3)
    assert world.web()["DesiredCapacity"] == 3


def test_a_frozen_caller_holds_up_no_other(world):
    frozen, thaw = threading.Event(), threading.Event()
    world.aws.faults.before("SetDesiredCapacity", lambda _: (frozen.set(), thaw.wait()))
    caller = threading.Thread(target=world.resize, args=(4,))
    caller.start()
    assert frozen.wait(60)
    assert world.web()["DesiredCapacity"] == 2
    thaw.set()
    caller.join()
    assert world.web()["DesiredCapacity"] == 4


def test_a_key_can_be_limited_to_some_actions(world, front):
    world.aws.faults.allow_only(["autoscaling:Describe*"])
    world.aws.faults.allow_only(["*"], key="admin")
    assert refusal(world.resize, 3) == (403, "AccessDenied")
    assert refusal(world.ec2.describe_instances) == (403, "UnauthorizedOperation")
    aws_client(front.url, "autoscaling", key="admin").set_desired_capacity(**WEB, DesiredCapacity=4)
    assert world.web()["DesiredCapacity"] == 4


def test_a_new_version_cannot_be_read_at_first(world):
    world.aws.account.version_lag = 5
    world.aws.new_version("web", ImageId="ami-2")

    def read(version):
        reply = world.ec2.describe_launch_template_versions(
            LaunchTemplateName="web", Versions=[version]
        )
        return [each["VersionNumber"] for each in reply["LaunchTemplateVersions"]]

    not_found = (400, "InvalidLaunchTemplateId.VersionNotFound")
    assert refusal(read, "2") == refusal(read, "$Latest") == not_found
    assert read("1") == [1]
    world.now += 5
    assert read("2") == read("$Latest") == [2]


def test_one_service_can_be_unreachable(world, front):
    world.aws.faults.unreachable.add("eks")
    with pytest.raises(ConnectionClosedError):
        aws_client(front.url, "eks").describe_nodegroup(clusterName="lab", nodegroupName="web")
    assert [call.error for call in world.aws.calls] == ["Unreachable"]
    assert world.web()["DesiredCapacity"] == 2
