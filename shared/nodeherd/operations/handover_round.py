"""One pass of a handover over everything that may carry a mark of ours."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from nodeherd.clouds.cloud import Cloud
from nodeherd.kube.api import KubeApi
from nodeherd.kube.cluster import KubeCluster
from nodeherd.model.base import Answer
from nodeherd.model.errors import BadInput, Conflict, Refused, Unavailable


class Item(Answer, frozen=True):
    # Such as `node web-1`.
    object: str
    message: str


@dataclass
class Round:
    api: KubeApi
    cluster: KubeCluster
    cloud: Callable[[], Cloud]
    # Whether a watcher leads. Without one, no plan is made and no timer rings.
    services_run: bool
    # Shared by all rounds: a stale read may go on showing a machine that one of them ended.
    terminated: set[str]
    done: list[Item] = field(default_factory=list)
    # What may end by itself, each with what to say once it has.
    waiting: dict[Item, str] = field(default_factory=dict)
    # What needs a person.
    stuck: list[Item] = field(default_factory=list)

    def did(self, about: str, message: str) -> None:
        self.done.append(Item(about, message))

    def wait(self, about: str, message: str, ending: str) -> None:
        self.waiting[Item(about, message)] = ending

    @contextmanager
    def trying(self, about: str, task: str) -> Iterator[None]:
        """A failure concerns one object, and the round goes on with the rest."""
        try:
            yield
        except (Conflict, Unavailable) as error:
            self.wait(about, f"could not {task} yet: {error}", "needs nothing more")
        except (BadInput, Refused) as error:
            self.stuck.append(Item(about, f"could not {task}: {error}"))
