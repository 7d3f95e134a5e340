from typing import Annotated

from nodeherd.model.setting import Section, setting


class ScaleUpPolicy(Section, frozen=True):
    """Adding nodes"""

    scaling: Annotated[bool, setting("Add and remove nodes as pods come and go.")] = True
    max_nodes_total: Annotated[
        int, setting("Most nodes in the cluster, counting those on their way. 0 is no limit.", ge=0)
    ] = 0
    expendable_pods_priority_cutoff: Annotated[
        int, setting("Pods of a lower priority buy no node, and keep none.")
    ] = -10
