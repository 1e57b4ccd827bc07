---
tensorflow_source_version: auto
tensorflow_source_python: auto
tensorflow_source_cuda:
tensorflow_source_env_name: tensorflow-source
tensorflow_source_options: {}
