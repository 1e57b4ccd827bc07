"""Convolve with TensorFlow, on each GPU if the argument is `gpu`, and check the sums. For 1.x and Python 2.7 too."""

import ctypes
import json
import os
import sys

import numpy
import tensorflow as tf

name = "TensorFlow " + tf.__version__
on_gpu = sys.argv[1] == "gpu"
if on_gpu and not tf.test.is_built_with_cuda():
    sys.exit(name + " is a CPU-only build, on a GPU host")

os.environ["TF_MIN_GPU_MULTIPROCESSOR_COUNT"] = "1"  # or it passes over a small GPU beside a large one

# A session serves every release. It must not take all GPU memory, move work to the CPU, or fold it into a constant.
v1 = tf if hasattr(tf, "Session") else tf.compat.v1
config = v1.ConfigProto(allow_soft_placement=False, gpu_options=v1.GPUOptions(allow_growth=True))
with tf.Graph().as_default(), v1.Session(config=config) as session:
    devices = ["/cpu:0"]
    if on_gpu:
        from tensorflow.python.client import device_lib

        listed = session.list_devices() if hasattr(session, "list_devices") else device_lib.list_local_devices()
        devices = [device.name for device in listed if device.device_type == "GPU"]
        if not devices:
            sys.exit(name + " sees no GPU")
        visible = ctypes.c_int()
        ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(visible))
        if len(devices) < visible.value:
            share = str(len(devices)) + " of " + str(visible.value)
            sys.exit(name + " uses " + share + " GPUs. It ignores one that is older than those it was built for.")
    for device in devices:
        with tf.device(device):
            image = v1.placeholder(tf.float32, (1, 4, 4, 1))
            convolved = tf.nn.conv2d(image, tf.ones((3, 3, 1, 1)), [1, 1, 1, 1], "VALID")
        sums = session.run(convolved, {image: numpy.arange(16).reshape(1, 4, 4, 1)}).ravel()
        if not numpy.allclose(sums, [45, 54, 81, 90], atol=0.05):
            sys.exit(name + " computed " + str(sums) + " on " + device)

location = str(len(devices)) + " GPU(s)" if on_gpu else "the CPU"
print(json.dumps({"summary": name + " ran a convolution on " + location, "version": tf.__version__}))
