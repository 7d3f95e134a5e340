"""The chapters in order, and the flags that hurry nodeherd along for them."""

from collections.abc import Callable

import urllib3
from rich.text import Text

from nodeherd_cli.demo import bill, cycling, dead_node, hindsight, scaling, stranded_job
from nodeherd_cli.demo.stage import Stage

# A chapter's docstring is its title.
CHAPTERS: tuple[Callable[[Stage], None], ...] = (
    scaling.burst,
    bill.bill,
    scaling.too_big,
    scaling.savings,
    cycling.new_image,
    dead_node.dead_node,
    stranded_job.stranded_job,
    hindsight.hindsight,
)

# Seconds where production waits minutes.
BOOT_TIME = 1.0
_FLAGS = (
    "--cloud-read-lag=500ms",
    "--scan-interval=1s",
    "--check-interval=1s",
    "--wait-interval=500ms",
    "--scale-down-delay-after-add=5s",
    "--scale-down-delay-after-failure=5s",
    "--scale-down-unneeded-time=3s",
    "--unremovable-node-recheck-timeout=3s",
    "--scale-down-utilization-threshold=0.7",
    "--node-delete-delay-after-taint=500ms",
    "--max-drain-parallelism=4",
    "--repair-after=1s",
    "--surge-lone-replicas",
)


def play(stage: Stage) -> None:
    stage.start("all", [*_FLAGS, *stranded_job.janitor_flags(stage.lab)])
    stage.say("Boot times and timers are cut from minutes to seconds.")
    flower = f"http://{stage.lab.env['NODEHERD_FLOWER_ADDRESS']}"
    stage.until(lambda: _answers(flower), "Flower")
    stage.say(f"Flower shows the queues and tasks at {flower}")
    for number, chapter in enumerate(CHAPTERS, 1):
        stage.console.print(Text(f"\n{number}. {chapter.__doc__}", "bold"))
        chapter(stage)


def _answers(url: str) -> bool:
    try:
        return urllib3.request("GET", url, retries=False, timeout=2).status == 200
    except urllib3.exceptions.HTTPError:
        return False
