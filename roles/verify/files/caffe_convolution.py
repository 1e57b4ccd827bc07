"""Convolve with Caffe, on a GPU if the argument is `gpu`, and check the sums. Runs on Python 2.7 too."""

import json
import sys

import caffe
import numpy

NET = """
layer { name: "image" type: "Input" top: "image" input_param { shape { dim: 1 dim: 1 dim: 4 dim: 4 } } }
layer {
  name: "sums" type: "Convolution" bottom: "image" top: "sums"
  convolution_param { num_output: 1 kernel_size: 3 bias_term: false weight_filler { type: "constant" value: 1 } }
}
"""

on_gpu = sys.argv[1] == "gpu"
if on_gpu:
    caffe.set_mode_gpu()  # a CPU-only build aborts at the first layer, and says why
with open("net.prototxt", "w") as stream:
    stream.write(NET)
net = caffe.Net("net.prototxt", caffe.TEST)
net.blobs["image"].data[...] = numpy.arange(16).reshape(1, 1, 4, 4)
sums = net.forward()["sums"].ravel()

name = "Caffe " + caffe.__version__
if not numpy.allclose(sums, [45, 54, 81, 90], atol=0.05):
    sys.exit(name + " computed " + str(sums))
location = "a GPU" if on_gpu else "the CPU"
print(json.dumps({"summary": name + " ran a convolution on " + location, "version": caffe.__version__}))
