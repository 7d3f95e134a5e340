"""The planner's copy of the cluster, kept by applying events between plans."""

from nodeherd.model.records import Records
from nodeherd.store.epoch import EpochEnded
from nodeherd.store.events import CatchUp, EventReader, Position
from nodeherd.store.store import Store
from nodeherd_planner.decide.snapshot import Snapshot


class Mirror:
    def __init__(self, store: Store) -> None:
        self._reader = EventReader(store)
        self._position: Position | None = None
        self.snapshot = Snapshot(Records())

    def catch_up(self, epoch: str) -> CatchUp:
        """Raises EpochEnded unless the mirror is now current, and in that epoch."""
        news = self._reader.read(self._position)
        if news is None:
            raise EpochEnded
        # Should a change fail half-way, the next call starts again from the checkpoint.
        self._position = None
        if news.restart is not None:
            self.snapshot = Snapshot(news.restart)
        for change in news.changes:
            self.snapshot.apply(change)
        self._position = news.position
        if news.position.epoch != epoch:
            raise EpochEnded
        return news
