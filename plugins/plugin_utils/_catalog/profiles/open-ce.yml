---
description: PyTorch, or the frameworks that you name, from an Open-CE or Rocket CE channel
build: vendor
open_ce: {channel: osu}
python: "3.11"
cuda: "12.2"
channels: [defaults]
