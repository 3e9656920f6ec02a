# The twins: for each network that Qualcomm has measured, how to build its graph.
#
# A name is Qualcomm's, with `.component` where a model has several. `build` is a function in
# twins/, and `with` holds its arguments. `float` lists operator types
# that its quantized forms leave in float. Validation leaves a whole `family` out at once, so
# networks that share a design must share a family.
networks:
  resnet18: {family: resnet, kind: classifier, build: images.from_torchvision, with: {model: resnet18}}
  resnet50: {family: resnet, kind: classifier, build: images.from_torchvision, with: {model: resnet50}}
  resnet101: {family: resnet, kind: classifier, build: images.from_torchvision, with: {model: resnet101}}
  wideresnet50: {family: resnet, kind: classifier, build: images.from_torchvision, with: {model: wide_resnet50_2}}
  resnext101: {family: resnet, kind: classifier, build: images.from_torchvision, with: {model: resnext101_32x8d}}
  facemap_3dmm: {family: resnet, kind: classifier, build: images.half_resnet}
  regnet: {family: regnet, kind: classifier, build: images.from_torchvision, with: {model: regnet_x_3_2gf}}
  mobilenet_v2: {family: mobilenet, kind: classifier, build: images.from_torchvision, with: {model: mobilenet_v2}}
  mobilenet_v3_large: {family: mobilenet, kind: classifier, build: images.from_torchvision, with: {model: mobilenet_v3_large}}
  mobilenet_v3_small: {family: mobilenet, kind: classifier, build: images.from_torchvision, with: {model: mobilenet_v3_small}}
  yamnet: {family: mobilenet, kind: classifier, build: images.yamnet}
  shufflenet_v2: {family: shufflenet, kind: classifier, build: images.from_torchvision, with: {model: shufflenet_v2_x0_5}}
  squeezenet1_1: {family: squeezenet, kind: classifier, build: images.from_torchvision, with: {model: squeezenet1_1}}
  googlenet: {family: inception, kind: classifier, build: images.from_torchvision, with: {model: googlenet, scaling: symmetric, init_weights: false}}
  inception_v3: {family: inception, kind: classifier, build: images.from_torchvision, with: {model: inception_v3, size: 299, scaling: symmetric, init_weights: false}}
  inception_v4: {family: inception, kind: classifier, build: images.from_timm, with: {model: inception_v4, size: 299, scaling: symmetric}}
  # Quantized, Qualcomm's has 440 layers to 253 here: three more for each of its 62 BatchNorms.
  densenet121: {family: densenet, kind: classifier, build: images.from_torchvision, with: {model: densenet121}, float: [BatchNormalization]}
  efficientnet_b0: {family: efficientnet, kind: classifier, build: images.from_torchvision, with: {model: efficientnet_b0}}
  efficientnet_b4: {family: efficientnet, kind: classifier, build: images.from_torchvision, with: {model: efficientnet_b4, size: 380}}
  efficientnet_lite4: {family: efficientnet, kind: classifier, build: images.from_timm, with: {model: efficientnet_lite4, size: 300}}
  convnext_base: {family: convnext, kind: classifier, build: images.from_torchvision, with: {model: convnext_base}}
  convnext_v2_base: {family: convnext, kind: classifier, build: hugging_face.image, with: {model: ConvNextV2ForImageClassification, depths: [3, 3, 27, 3], hidden_sizes: [128, 256, 512, 1024], num_labels: 1000}}
  repvit: {family: repvit, kind: classifier, build: images.from_timm, with: {model: repvit_m2_3, distillation: false}}
  nasnet: {family: nasnet, kind: classifier, build: images.nasnet}
  efficientformer: {family: efficientformer, kind: classifier, build: images.from_timm, with: {model: efficientformer_l1}}
  efficientvit_b2_cls: {family: efficientvit, kind: classifier, build: images.from_timm, with: {model: efficientvit_b2}}
  efficientvit_l2_cls: {family: efficientvit, kind: classifier, build: images.from_timm, with: {model: efficientvit_l2, size: 384}}
  resnet_3d: {family: video_resnet, kind: classifier, build: images.video, with: {model: r3d_18}}
  resnet_2plus1d: {family: video_resnet, kind: classifier, build: images.video, with: {model: r2plus1d_18}}
  resnet_mixed: {family: video_resnet, kind: classifier, build: images.video, with: {model: mc3_18}}

  vit: {family: vit, kind: transformer, build: images.from_torchvision, with: {model: vit_b_16}}
  beit: {family: vit, kind: transformer, build: hugging_face.image, with: {model: BeitForImageClassification, scaling: none, use_relative_position_bias: true, num_labels: 1000}}
  siglip2.image_encoder: {family: vit, kind: transformer, build: hugging_face.siglip_image}
  trocr.encoder: {family: vit, kind: transformer, build: hugging_face.trocr_encoder}
  depth_anything: {family: vit, kind: transformer, build: hugging_face.image, with: {model: DepthAnythingForDepthEstimation, size: 518}}
  video_mae: {family: vit, kind: transformer, build: hugging_face.video_mae}
  swin_tiny: {family: swin, kind: transformer, build: images.swin, with: {model: swin_t}}
  swin_small: {family: swin, kind: transformer, build: images.swin, with: {model: swin_s}}
  swin_base: {family: swin, kind: transformer, build: images.swin, with: {model: swin_b}}
  levit: {family: levit, kind: transformer, build: hugging_face.image, with: {model: LevitForImageClassification, num_attention_heads: [4, 6, 8], depths: [2, 3, 4], num_labels: 1000}}
  mobile_vit: {family: mobile_vit, kind: transformer, build: hugging_face.image, with: {model: MobileViTForImageClassification, size: 256, scaling: none, num_labels: 1000}}
  bert_base_uncased_hf: {family: bert, kind: transformer, build: hugging_face.masked_word, with: {model: BertForMaskedLM}}
  distil_bert_base_uncased_hf: {family: bert, kind: transformer, build: hugging_face.masked_word, with: {model: DistilBertForMaskedLM}}
  albert_base_v2_hf: {family: bert, kind: transformer, build: hugging_face.masked_word, with: {model: AlbertForMaskedLM, hidden_size: 768, num_attention_heads: 12, intermediate_size: 3072}}
  electra_bert_base_discrim_google: {family: bert, kind: transformer, build: hugging_face.text, with: {model: ElectraForPreTraining, embedding_size: 768, hidden_size: 768, num_attention_heads: 12, intermediate_size: 3072}}
  minilm_v2: {family: bert, kind: transformer, build: hugging_face.sentence, with: {hidden_size: 384, num_hidden_layers: 6, intermediate_size: 1536}}
  siglip2.text_encoder: {family: bert, kind: transformer, build: hugging_face.siglip_text}
  whisper_tiny.encoder: {family: whisper, kind: transformer, build: whisper.encoder, with: {width: 384, layers: 4}}
  whisper_base.encoder: {family: whisper, kind: transformer, build: whisper.encoder, with: {width: 512, layers: 6}}
  whisper_small.encoder: {family: whisper, kind: transformer, build: whisper.encoder, with: {width: 768, layers: 12}}
  whisper_tiny.decoder: {family: whisper, kind: transformer, build: whisper.decoder, with: {width: 384, layers: 4}}
  whisper_base.decoder: {family: whisper, kind: transformer, build: whisper.decoder, with: {width: 512, layers: 6}}
  whisper_small.decoder: {family: whisper, kind: transformer, build: whisper.decoder, with: {width: 768, layers: 12}}

  yolov3: {family: yolo, kind: detector, build: yolo.yolo, with: {model: yolov3-tiny}}
  yolov5: {family: yolo, kind: detector, build: yolo.yolo, with: {model: yolov5m}}
  yolov8_det: {family: yolo, kind: detector, build: yolo.yolo, with: {model: yolov8n}}
  yolov10_det: {family: yolo, kind: detector, build: yolo.yolo, with: {model: yolov10n}}
  yolov11_det: {family: yolo, kind: detector, build: yolo.yolo, with: {model: yolo11n}}
  yolov11_pose: {family: yolo, kind: detector, build: yolo.yolo, with: {model: yolo11n-pose, task: Pose, classes: 1}}
  yolo26_det: {family: yolo, kind: detector, build: yolo.yolo, with: {model: yolo26n}}
  detr_resnet50: {family: detr, kind: detector, build: hugging_face.detr, with: {model: DetrForObjectDetection, depths: [3, 4, 6, 3]}}
  detr_resnet101: {family: detr, kind: detector, build: hugging_face.detr, with: {model: DetrForObjectDetection, depths: [3, 4, 23, 3]}}

  yolov8_seg: {family: yolo, kind: segmenter, build: yolo.yolo, with: {model: yolov8n-seg, task: Segmentation}}
  fastsam_s: {family: yolo, kind: segmenter, build: yolo.yolo, with: {model: yolov8s-seg, task: Segmentation, classes: 1}}
  fastsam_x: {family: yolo, kind: segmenter, build: yolo.yolo, with: {model: yolov8x-seg, task: Segmentation, classes: 1}}
  fcn_resnet50: {family: resnet, kind: segmenter, build: images.fcn}
  unet_segmentation: {family: unet, kind: segmenter, build: images.unet}
  segformer_base: {family: segformer, kind: segmenter, build: hugging_face.image, with: {model: SegformerForSemanticSegmentation, size: 512, num_labels: 150}}

  dncnn: {family: dncnn, kind: restoration, build: restoration.dncnn}
  quicksrnetsmall: {family: quicksrnet, kind: restoration, build: restoration.quicksrnet, with: {width: 32, layers: 3}}
  quicksrnetlarge: {family: quicksrnet, kind: restoration, build: restoration.quicksrnet, with: {width: 64, layers: 12, anchored: true}}
  real_esrgan_general_x4v3: {family: esrgan, kind: restoration, build: restoration.compact_esrgan}
  real_esrgan_x4plus: {family: esrgan, kind: restoration, build: restoration.esrgan}
  srgan: {family: srgan, kind: restoration, build: restoration.srgan}
