"""Sends an image to `vqla igtl` and prints the answers: python igtl_client.py IMAGE [PORT]"""

import json
import sys

import numpy as np
import pyigtl
from PIL import Image

rgb = np.asarray(Image.open(sys.argv[1]).convert("RGB"))
client = pyigtl.OpenIGTLinkClient("127.0.0.1", int(sys.argv[2]) if len(sys.argv) > 2 else 18944)
client.send_message(pyigtl.ImageMessage(rgb[np.newaxis], device_name="Endoscope"), wait=False)  # a volume of one slice
message = client.wait_for_message("vqla", timeout=30)
client.stop()
if message is None:
    sys.exit("No answer came; start `vqla igtl --model M` first.")

result = json.loads(message.string)
print(result["status"])
for answer in result["answers"]:
    print(answer["question"], answer["answer"], answer["box_xyxy"])
