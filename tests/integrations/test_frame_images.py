"""Images from the libraries that programs draw with, and what becomes of them in other formats."""

import numpy as np
from pictures import pictures
from support import need_module

ORANGE, BLUE = (255, 160, 0), (20, 40, 90)


def test_the_example_has_its_ball_in_each_frame(work):
    run = work.example("frame_images.py")
    frames, images = run.rows("frames"), run.rows("images")
    assert {(row["width"], row["height"]) for row in images} == {(320, 180)}
    for frame, image in zip(frames, images, strict=True):
        assert 0 <= image["time_ns"] - frame["start_ns"] < frame["dur_ns"]

    for name in ("crop.tick", "crop.tracy"):
        assert work.cli("convert", work.output, name, "--frames", "58-59").returncode == 0
    assert work.cli("convert", "crop.tracy", "crop.tick", "both.tick").returncode == 0
    before, last = pictures(work.folder / "crop.tick")
    assert np.abs(last[155, 300] - ORANGE).max() < 5
    assert np.abs(last[30, 30] - BLUE).max() < 5
    merged = [each.tobytes() for each in pictures(work.folder / "both.tick")]
    assert sorted(merged) == sorted([before.tobytes(), last.tobytes()] * 2)


def test_surfaces_of_pygame_and_images_of_pillow(work):
    need_module("pygame")
    need_module("PIL")
    source = """
        import pygame
        from PIL import Image
        for depth, flags in ((32, pygame.SRCALPHA), (32, 0), (24, 0), (16, 0)):
            surface = pygame.Surface((16, 8), flags, depth)
            surface.fill((0, 0, 255))
            surface.fill((255, 0, 0), (0, 0, 4, 4))
            ts.frame_image(surface)
            assert not surface.get_locked()
        image = Image.new("RGB", (16, 8), (0, 0, 255))
        image.paste((255, 0, 0), (0, 0, 4, 4))
        for mode in ("RGB", "RGBA", "P", "CMYK"):
            ts.frame_image(image.convert(mode))
        """
    work.run(source, "--disable=imports")
    wanted = np.full((8, 16, 3), (0, 0, 255))
    wanted[:4, :4] = (255, 0, 0)
    errors = [np.abs(each - wanted).max() for each in pictures(work.output)]
    assert (len(errors), max(errors) < 9) == (8, True)  # with 16 bits, pygame's red is 248
