---
pytorch_source_version: auto
pytorch_source_python: auto
pytorch_source_cuda:
pytorch_source_env_name: pytorch-source
pytorch_source_options: {}
