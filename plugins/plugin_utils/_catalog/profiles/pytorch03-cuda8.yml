---
description: PyTorch 0.3.0 from source with OpenBLAS, on CUDA 8 and Ubuntu 16.04 for POWER
conda: {distribution: anaconda3, version: 5.1.0}
python: "3.6"
cuda: "8.0"
cudnn: "6"
pytorch: 0.3.0
build: source
