"""The flags of Cyclops's operator and observer that are not settings of ours."""

from nodeherd_cli.compat.rules import OFF, Fixed, Ignored, Renamed, Rule

RULES: tuple[Rule, ...] = (
    Renamed("addr=", "address"),
    Renamed("debug d", "log-level", "debug"),
    Renamed("no-debug", "log-level", "info"),
    Renamed("dry", "dry-run"),
    Renamed("no-delete-cnr", "delete-cnr", "false"),
    Fixed("once", OFF, "the observers run as long as the planner; see nodeherd cycle observe"),
    Fixed("version", OFF, "the release is shown by nodeherd --version"),
    Ignored("now", "the observers always look at once"),
    Ignored("messaging-provider=", "notices in Slack come from nodeherd run chatops"),
    Ignored(
        "cnr-scale-up-wait= node-startup-time=", "a replacement counts once it is Ready and healthy"
    ),
    Ignored(
        "cnr-node-equilibrium-wait-limit= cnr-transition-duration= cnr-requeue-duration= "
        "cns-transition-duration= cns-waiting-pods-requeue= cns-removing-labels-pods-requeue= "
        "cns-draining-retry-requeue= cns-draining-pods-requeue= "
        "node-controller-reconcile-concurrency= node-controller-requeue-after=",
        "a cycle moves on as the cluster changes, at no set pace",
    ),
)
