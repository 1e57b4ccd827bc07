---
# The driver's two kernel modules. NVIDIA's default is the open one from branch 560.
open: {preferred: true, driver: "515..", prefer: {driver: "560.."}}
proprietary: {driver: "..615"}
