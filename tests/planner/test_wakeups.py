from nodeherd.model.plans import Scope
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app, waker
from nodeherd.store.queues import planner_queue
from nodeherd_planner import planner as planner_module
from nodeherd_planner.planner import Planner
from tests.support.operating import OperatedWorld


def test_of_the_wakeups_that_piled_up_only_the_last_plans(store, redis_url, monkeypatch):
    world, plans, plan_from = OperatedWorld(store), [], planner_module.plan_from
    world.run(3)
    monkeypatch.setattr(
        planner_module, "plan_from", lambda *given: plans.append(1) or plan_from(*given)
    )
    planner = Planner(store, Scope.GROW, world.policy, lambda _wakeup: None, world.clock)
    with celery_app(ServiceSettings("lab", redis_url)) as app:
        for task in [Task.PLAN, Task.TICK] * 10:
            waker(app)(Wakeup(task, Scope.GROW))

    counts = []
    while store.redis.rpop(store.key("celery", planner_queue(Scope.GROW))):
        planner.answer()
        counts.append(len(plans))
        # Should the rest be lost, a timer still rings.
        assert store.redis.zscore(world.ledger.timers.key, str(Wakeup(Task.TICK, Scope.GROW)))
    assert counts == [0] * 19 + [1]
