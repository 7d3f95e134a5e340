"""What a group launches now, and what each of its instances was launched from.

An instance is out of date when the two differ. Where either is unknown it is left empty, since a
wrong answer would replace a healthy node.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nodeherd.clouds.aws.api import Aws
from nodeherd.clouds.aws.groups import Asg, Member, Shape
from nodeherd.clouds.aws.launches import Launch
from nodeherd.clouds.lookups import DAY, Answer, Clock, Lookups, Pace, batches

SSM_PREFIX = "resolve:ssm:"


class _Parameter(Shape, frozen=True):
    value: str


class _Ec2Instance(Shape, frozen=True):
    instance_id: str
    image_id: str = ""


class _Reservation(Shape, frozen=True):
    instances: tuple[_Ec2Instance, ...] = ()


@dataclass(frozen=True)
class LaunchSpecs:
    group: str
    by_instance: dict[str, str]


class Drift:
    def __init__(self, aws: Aws, clock: Clock) -> None:
        self._aws = aws
        self._clock = clock
        self._parameters = Lookups("an image's parameter", self._resolve, clock, Pace(0, 20))
        self._images = Lookups(
            "the images of instances", self._images_of, clock, Pace(DAY, 20, denied_as_a_whole=True)
        )

    def resolve_images(self, launches: Sequence[Launch]) -> dict[str, Answer[str]]:
        """The image that each `resolve:ssm:` name stands for at this moment."""
        started_at = self._clock()
        names = [launch.image for launch in launches if launch.image.startswith(SSM_PREFIX)]
        return {
            name: answer if answer.refusal or answer.at >= started_at else Answer()
            for name, answer in self._parameters.answers(names).items()
        }

    def specs(
        self,
        groups: Sequence[Asg],
        launches: Mapping[str, Sequence[Launch]],
        images: Mapping[str, Answer[str]],
    ) -> dict[str, LaunchSpecs]:
        resolved = {name for name, answer in images.items() if answer.value}
        members = {
            asg.name: tuple(sorted(member.instance_id for member in asg.instances))
            for asg in groups
            if any(launch.image in resolved for launch in launches[asg.name])
        }
        running = self._images.values(members.values())
        return {
            asg.name: _specs(
                asg, launches[asg.name], images, running.get(members.get(asg.name, ()))
            )
            for asg in groups
        }

    def _resolve(self, image: str) -> str:
        name = image.removeprefix(SSM_PREFIX)
        return self._aws.one("ssm:GetParameter", "Parameter", _Parameter, Name=name).value

    def _images_of(self, instance_ids: tuple[str, ...]) -> dict[str, str]:
        # Unlike a list of ids, a filter does not fail on an instance that has gone.
        return {
            instance.instance_id: instance.image_id
            for batch in batches(instance_ids, 200)
            for reservation in self._aws.items(
                "ec2:DescribeInstances",
                "Reservations",
                _Reservation,
                Filters=[{"Name": "instance-id", "Values": batch}],
            )
            for instance in reservation.instances
        }


def _specs(
    asg: Asg,
    launches: Sequence[Launch],
    images: Mapping[str, Answer[str]],
    running: Mapping[str, str] | None,
) -> LaunchSpecs:
    wanted = [(launch, _wanted(launch, images)) for launch in launches]
    known = all(spec for _, spec in wanted)
    group = ",".join(sorted({spec for _, spec in wanted})) if known else ""
    by_instance = {}
    for member in asg.instances:
        of_its_type = [
            spec for launch, spec in wanted if launch.instance_type == member.instance_type
        ]
        acceptable = of_its_type or [spec for _, spec in wanted]
        own = _own(member, acceptable, (running or {}).get(member.instance_id, ""))
        by_instance[member.instance_id] = group if own in acceptable else own
    return LaunchSpecs(group, by_instance)


def _wanted(launch: Launch, images: Mapping[str, Answer[str]]) -> str:
    answer = images.get(launch.image)
    # Without leave to read the parameter, the template's version is all that can be compared.
    if answer is None or answer.refusal:
        return launch.source
    return f"{launch.source}@{answer.value}" if launch.source and answer.value else ""


def _own(member: Member, acceptable: Sequence[str], image: str) -> str:
    template = member.launch_template
    if template is None:
        return member.launch_configuration_name
    if not (template.launch_template_id and template.version.isdigit()):
        return ""
    source = f"{template.launch_template_id}:{template.version}"
    if any(spec.startswith(f"{source}@") for spec in acceptable):
        return f"{source}@{image}" if image else ""
    return source
