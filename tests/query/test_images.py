"""Which image is on show, against a plain search."""

import random

import pytest
from builders import new_writer

from tickscope.formats.sink import Sink
from tickscope.model.tables import Process, Site
from tickscope.query.images import ImageFinder, Shot
from tickscope.viewer.shown import Shown


@pytest.mark.parametrize("seed", range(3))
def test_images_that_were_stored_out_of_order(tmp_path, seed):
    chance, writer = random.Random(seed), new_writer(tmp_path / "t", leaf_weight=2000)
    writer.define("processes", 2, Process(pid=2))
    sink = Sink(writer, saves=False)
    main = sink.site(Site("frame", "main"))
    times = {process_id: sorted(chance.sample(range(3000), 60)) for process_id in (1, 2)}
    for index in range(5, 25):  # only the first process has frames, and not all the time
        sink.row("frames", main, 1, index, index * 100, 100, False)
    taken = [(time, process_id) for process_id, own in times.items() for time in own]
    for time, process_id in sorted(taken, key=lambda each: each[0] + chance.randrange(400)):
        sink.row("images", process_id, time, 4, 4, 0, (time * process_id).to_bytes(8))
        if chance.random() < 0.4:
            writer.flush()
    sink.close()

    explorer = Shown(str(tmp_path / "t")).explorer
    for process_id, own in times.items():
        shots = []
        for time, earlier in zip(own, [-1, *own], strict=False):
            frame = time // 100 if process_id == 1 and 500 <= time < 2500 else None
            is_first = frame is not None and earlier // 100 < frame
            shots.append(Shot(time, frame * 100 if is_first else time, frame))
        finder = ImageFinder(explorer.lookups, explorer.timeline, process_id)
        edges = [shot.from_ns - before for shot in chance.sample(shots, 15) for before in (0, 1)]
        for time in (-1, 5000, *edges):
            begun = sum(shot.from_ns <= time for shot in shots)
            assert finder.around(time) == tuple([None, *shots, None][begun : begun + 2])
        for time in own:
            assert finder.pixels(time).dxt1 == (time * process_id).to_bytes(8)
