---
description: IBM's Watson Machine Learning Community Edition, whole or only the frameworks that you name
wmlce: auto
env_name: wmlce_env
channels: [defaults]
