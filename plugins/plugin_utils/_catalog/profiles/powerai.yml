---
description: IBM PowerAI in /opt/DL, from your mldl-repo-local package
wmlce: "1.5.4"
python: "2.7"
