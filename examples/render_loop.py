"""A render loop that never waits for the model. A recording stands in for the camera: python render_loop.py VIDEO M"""

import sys
import time

import av

import vqla

engine = vqla.Engine(sys.argv[2], threads=1)  # leaves the other cores to the renderer
with av.open(sys.argv[1]) as camera, vqla.Handover(engine.session()) as handover:
    for frame in camera.decode(video=0):
        pixels = frame.to_ndarray(format="bgr24")
        handover.submit(pixels, pixel_format="bgr", time_s=frame.time)  # `pixels` may be reused at once

        latest = handover.latest()  # None while there is no fresh result
        if latest is not None:
            tools = [(tool.name, tool.track, tool.tip_xy) for tool in latest.result.tools or ()]
            print(f"frame {latest.frame} at {latest.time_s:.2f} s: {latest.result.status} {tools}")
        time.sleep(1 / 60)  # draw here
