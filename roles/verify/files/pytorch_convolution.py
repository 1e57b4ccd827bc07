"""Convolve with PyTorch, on each GPU if the argument is `gpu`, and check the sums. Runs on 0.3 and Python 2.7 too."""

import json
import sys

import torch
from torch.autograd import Variable

version = str(torch.__version__)
name = "PyTorch " + version
on_gpu = sys.argv[1] == "gpu"
if on_gpu and not torch.cuda.is_available():
    built_for_gpus = hasattr(torch._C, "_cuda_getDeviceCount")
    sys.exit(name + (" sees no GPU" if built_for_gpus else " is a CPU-only build, on a GPU host"))

devices = list(range(torch.cuda.device_count())) if on_gpu else [None]
for device in devices:
    image, weights = torch.arange(0, 16).float().view(1, 1, 4, 4), torch.ones(1, 1, 3, 3)
    if on_gpu:
        image, weights = image.cuda(device), weights.cuda(device)
    convolved = torch.nn.functional.conv2d(Variable(image), Variable(weights))
    # The convolution's kernel is cuDNN's. Only the ReLU shows that this build has kernels of its own for the GPU.
    sums = torch.nn.functional.relu(convolved).data.cpu().view(-1).tolist()
    if [round(value, 1) for value in sums] != [45, 54, 81, 90]:
        sys.exit(name + " computed " + str(sums) + " on " + ("GPU " + str(device) if on_gpu else "the CPU"))

location = str(len(devices)) + " GPU(s)" if on_gpu else "the CPU"
cudnn = torch.backends.cudnn.version() if on_gpu else None
print(json.dumps({"summary": name + " ran a convolution on " + location, "version": version, "cudnn": cudnn}))
