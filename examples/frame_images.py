"""A ball that crosses the screen. Hover over the frame graph, or press K to play it.

tickscope run --view examples/frame_images.py
"""

import time

import numpy as np

import tickscope as ts

WIDTH, HEIGHT, RADIUS, FRAMES = 640, 360, 40, 60

screen = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
rows, columns = np.ogrid[:HEIGHT, :WIDTH]


@ts.zone
def draw(x: float, y: float) -> None:
    screen[:] = (20, 40, 90)
    screen[(columns - x) ** 2 + (rows - y) ** 2 < RADIUS**2] = (255, 160, 0)


ts.frame()
for index in range(FRAMES):
    share = index / (FRAMES - 1)
    draw(RADIUS + share * (WIDTH - 2 * RADIUS), 60 + 1000 * (share - 0.5) ** 2)
    ts.frame_image(screen)  # it is copied, so the next frame may draw over it
    time.sleep(1 / 60)
    ts.frame()
