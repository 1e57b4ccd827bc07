---
# cudnn_symlink on the real cuDNN 7, 8 and 9. The first run downloads about 1.3 GB.
platforms: []
