# Trained models whose float error Qualcomm has measured on a Snapdragon 8 Elite, with ONNX Runtime.
# `psnr_db` and `samples` are from the scorecard of qai-hub-models 0.65.0: copyright 2025 Qualcomm
# Technologies, Inc., BSD-3-Clause. `build` is a function in twins/trained.py, and `with` holds its
# arguments. `emulated` is how many samples the emulator runs.
ResNet-18: {psnr_db: 75.83, samples: 1000, emulated: 8, build: from_timm, with: {repository: timm/resnet18.tv_in1k}}
ResNet-50: {psnr_db: 76.28, samples: 1000, emulated: 8, build: from_timm, with: {repository: timm/resnet50.tv_in1k}}
DenseNet-121: {psnr_db: 74.06, samples: 1000, emulated: 8, build: from_timm, with: {repository: timm/densenet121.tv_in1k}}
MiniLM-L6: {psnr_db: 53.98, samples: 100, emulated: 8, build: sentence, with: {repository: sentence-transformers/all-MiniLM-L6-v2}}
MobileNetV3-Large:
  {psnr_db: 62.06, samples: 1000, emulated: 8, build: from_timm, with: {repository: timm/mobilenetv3_large_100.ra_in1k},
   differs: "timm's weights, not torchvision's"}
EfficientNet-B0:
  {psnr_db: 48.82, samples: 1000, emulated: 8, build: from_timm, with: {repository: timm/efficientnet_b0.ra_in1k},
   differs: "timm's weights, not torchvision's"}
ViT-B/16:
  {psnr_db: 52.67, samples: 1000, emulated: 2, build: classifier, with: {repository: google/vit-base-patch16-224},
   differs: "Google's weights, not torchvision's"}
DETR-ResNet-50:
  {psnr_db: 44.09, samples: 300, emulated: 2, build: detr, with: {repository: facebook/detr-resnet-50, size: 320},
   differs: "320 pixels, not 640"}
BERT-base:
  {psnr_db: 46.68, samples: 250, emulated: 8, build: masked_word, with: {repository: google-bert/bert-base-uncased},
   differs: "32 tokens, not 384. The output is a word's number, so PSNR counts changed words"}
DistilBERT:
  {psnr_db: 28.26, samples: 250, emulated: 8, build: masked_word, with: {repository: distilbert/distilbert-base-uncased},
   differs: "As for BERT-base"}
