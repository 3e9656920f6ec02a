# Twelve trained models and the zoo, for one page to publish: results/gallery/gallery.html.
# It needs the extra `export`, and the data that docs/report.md says how to write.
# Each trained model is tried as it is, and in the set-up that `npubench tune` finds for it.
name: gallery

sweeps:
  - &text
    model: hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english
    inputs: corpus/reviews.csv
    schemes: [as_is, a16w8_refined]
  - {<<: *text, model: "hf://distilbert/distilbert-base-cased-distilled-squad", inputs: corpus/questions.csv}
  - {<<: *text, model: "hf://sentence-transformers/all-mpnet-base-v2", inputs: corpus/sentences.txt}
  - &sentences
    model: ["hf://dslim/bert-base-NER", "hf://sentence-transformers/all-MiniLM-L6-v2"]
    inputs: corpus/sentences.txt
  - {<<: *sentences, schemes: a16w8_refined, rewrites: linear_as_conv}
  - &passages {model: "hf://cross-encoder/ms-marco-MiniLM-L6-v2", inputs: corpus/passages.csv}
  - {<<: *passages, schemes: u8_refined_mixed, rewrites: linear_as_conv}
  - model: ["hf://timm/resnet18.a1_in1k", "hf://microsoft/resnet-50"]
    inputs: corpus/photos
    schemes: [as_is, a16w8_refined_mixed]
  - model: ["hf://google/vit-base-patch16-224", "hf://facebook/dinov2-small"]
    inputs: corpus/photos
    schemes: [as_is, a16w8_refined]
  # At its processor's 800 pixels, it is too large to emulate.
  - {model: "hf://facebook/detr-resnet-50", inputs: corpus/photos, params: {height: 320, width: 320}}
  - {model: "hf://facebook/wav2vec2-base-960h", inputs: corpus/speech.csv, rewrites: [none, conv_rows]}

  # Their weights are seeded, so they have no task score.
  - workload:
      - squeezenet_v1_1
      - mobilenet_v1
      - mobilenet_v2
      - mobilenet_v3
      - shufflenet_v2
      - mobilefacenet
      - resnet18
      - resnet50
      - googlenet
      - inception_v3
      - vgg16
      - mobilenet_ssd
      - retinaface
      - yolov3_tiny
    schemes: [fp32, u8]

schemes:
  - {name: a16w8_refined_mixed, base: a16w8_refined, wider: auto}
  - {name: u8_refined_mixed, base: u8_refined, wider: auto}

devices:
  - {name: npu, backend: qnn, modes: [burst], options: {htp_graph_finalization_optimization_mode: 3}}

limits: {timeout_s: 900}
