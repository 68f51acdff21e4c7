"""The shapes of the `shapes` suite, under the models that have them."""

from __future__ import annotations

from suites._attention import Attention
from suites._images import Conv, Norm, Pool
from suites._matmul import Matmul

MATMULS = [
    # Llama-3-8B, from one stream to a long prompt.
    *(Matmul(rows, 4096, 6144) for rows in (1, 2, 3, 8, 9, 17, 48, 100, 256, 1000, 8192)),
    *(Matmul(rows, 14336, 4096) for rows in (1, 5, 24, 64, 333, 2048)),
    Matmul(1, 4096, 128256),
    Matmul(16, 4096, 128256),
    # Qwen2-7B, Falcon-7B and SmolLM2.
    Matmul(12, 3584, 18944),
    Matmul(700, 18944, 3584),
    Matmul(7, 4544, 4672),
    Matmul(64, 576, 1536),
    Matmul(1, 576, 49152),
    # GPT-2, whose weights are not transposed and whose vocabulary is odd.
    *(Matmul(rows, 768, 3072, "NN") for rows in (1, 32, 1024, 8192)),
    *(Matmul(rows, 768, 50257) for rows in (1, 13, 4096)),
    Matmul(4096, 50257, 768, "NN"),
    Matmul(50257, 4096, 768, "TN"),
    # BERT, ViT and Whisper.
    Matmul(128, 768, 2304),
    Matmul(128, 3072, 768),
    Matmul(197, 768, 3072),
    Matmul(6304, 3072, 768),
    Matmul(1500, 1280, 5120),
    Matmul(64, 2048, 1000),
    # Tall: ConvNeXt's and Swin's first stages, LoRA, and a router of experts.
    Matmul(200704, 96, 384),
    Matmul(200704, 384, 96),
    Matmul(8192, 4096, 16),
    Matmul(8192, 16, 4096),
    Matmul(8192, 4096, 8),
    Matmul(8192, 1024, 1),
    # Wide: a search among embeddings.
    Matmul(32, 384, 250000),
    Matmul(4, 128, 1000000, "NN"),
    # Long sums: the gradients of weights, and Gram matrices.
    Matmul(768, 8192, 3072, "TN"),
    Matmul(768, 32768, 768, "TN"),
    Matmul(96, 200704, 384, "TN"),
    Matmul(16, 8192, 4096, "TN"),
    Matmul(64, 262144, 64),
    Matmul(256, 65536, 256, "NN"),
    # Every layout, at even sizes and at odd ones.
    *(Matmul(2048, 2048, 2048, layout) for layout in ("NN", "NT", "TN", "TT")),
    *(Matmul(1023, 1025, 1027, layout) for layout in ("NN", "NT", "TN", "TT")),
    Matmul(6, 4096, 4096, "TT"),
    # Batches: attention written out, experts, and a recommender's interactions.
    Matmul(512, 64, 512, "NT", 96),
    Matmul(512, 512, 64, "NN", 96),
    Matmul(197, 64, 197, "NT", 384),
    Matmul(197, 197, 64, "TN", 384),
    Matmul(49, 32, 49, "NT", 6144),
    Matmul(1, 128, 4096, "NT", 256),
    Matmul(1, 4096, 128, "NN", 256),
    Matmul(16, 2048, 1408, "NN", 64),
    Matmul(256, 4096, 1024, "TT", 8),
    Matmul(27, 128, 27, "NT", 8192),
]

CONVS = [
    # ResNet-50 and ResNeXt-50.
    Conv((64, 3, 224, 224), 64, 7, "last", stride=2),
    Conv((1, 3, 224, 224), 64, 7, "first", stride=2),
    Conv((64, 64, 56, 56), 64, 3, "last"),
    Conv((64, 64, 56, 56), 64, 3, "first"),
    Conv((1, 64, 56, 56), 64, 3, "last"),
    Conv((64, 64, 56, 56), 256, 1, "last"),
    Conv((32, 256, 56, 56), 64, 1, "first"),
    Conv((64, 128, 56, 56), 128, 3, "last", stride=2),
    Conv((32, 256, 56, 56), 512, 1, "last", stride=2),
    Conv((64, 256, 14, 14), 256, 3, "last"),
    Conv((8, 256, 14, 14), 256, 3, "first"),
    Conv((64, 512, 7, 7), 512, 3, "last"),
    Conv((1, 512, 7, 7), 512, 3, "last"),
    Conv((1, 2048, 7, 7), 512, 1, "first"),
    Conv((32, 128, 56, 56), 128, 3, "last", groups=32),
    Conv((32, 512, 14, 14), 512, 3, "first", groups=32),
    # VGG and AlexNet.
    Conv((16, 3, 224, 224), 64, 3, "first"),
    Conv((64, 96, 27, 27), 256, 5, "first", groups=2),
    # MobileNet, EfficientNet, ShuffleNet and ConvNeXt.
    Conv((64, 3, 224, 224), 16, 3, "last", stride=2),
    Conv((64, 32, 112, 112), 32, 3, "last", groups=32),
    Conv((32, 96, 112, 112), 96, 3, "first", stride=2, groups=96),
    Conv((64, 672, 14, 14), 672, 5, "last", groups=672),
    Conv((1, 120, 28, 28), 120, 5, "first", groups=120),
    Conv((64, 24, 56, 56), 72, 1, "last"),
    Conv((64, 58, 28, 28), 58, 1, "first"),
    Conv((64, 96, 56, 56), 96, 7, "last", groups=96),
    Conv((16, 384, 14, 14), 384, 7, "first", groups=384),
    Conv((64, 3, 224, 224), 96, 4, "last", stride=4),
    Conv((64, 96, 56, 56), 192, 2, "last", stride=2),
    # The patches of ViT and CLIP.
    Conv((64, 3, 224, 224), 768, 16, "first", stride=16),
    Conv((1, 3, 224, 224), 768, 16, "last", stride=16),
    Conv((8, 3, 336, 336), 1024, 14, "first", stride=14),
    # Odd sizes and channels: Inception-v3, YOLOv5 and DeepLab.
    Conv((32, 32, 149, 149), 32, 3, "last"),
    Conv((32, 160, 17, 17), 160, (1, 7), "last"),
    Conv((32, 160, 17, 17), 192, (7, 1), "first"),
    Conv((8, 3, 640, 640), 32, 6, "first", stride=2),
    Conv((8, 128, 80, 80), 255, 1, "last"),
    Conv((4, 259, 65, 65), 131, 3, "last"),
    Conv((4, 512, 65, 65), 512, 3, "last", dilation=2),
    Conv((2, 2048, 33, 33), 256, 3, "first", dilation=12),
    # Stable Diffusion and its decoder.
    Conv((2, 320, 64, 64), 320, 3, "last"),
    Conv((2, 1280, 16, 16), 1280, 3, "first"),
    Conv((1, 128, 512, 512), 3, 3, "last"),
    # Sound and sequences: Whisper, wav2vec 2.0, HiFi-GAN, Conformer and Mamba.
    Conv((8, 80, 3000), 768, 3, "first"),
    Conv((1, 1280, 3000), 1280, 3, "first", stride=2),
    Conv((4, 1, 160000), 512, 10, "first", stride=5),
    Conv((1, 128, 32768), 128, 7, "first", dilation=3),
    Conv((16, 512, 500), 512, 31, "first", groups=512),
    Conv((4, 4096, 2048), 4096, 4, "first", groups=4096),
    # Video and volumes: R3D and a 3-D U-Net.
    Conv((4, 64, 16, 56, 56), 64, 3, "last"),
    Conv((4, 3, 16, 112, 112), 64, (3, 7, 7), "first", stride=2),
    Conv((1, 32, 64, 64, 64), 32, 3, "first"),
    # Upsampling: DCGAN, U-Net and HiFi-GAN.
    Conv((64, 256, 16, 16), 128, 4, "last", stride=2, transposed=True),
    Conv((64, 64, 32, 32), 3, 4, "first", stride=2, transposed=True),
    Conv((4, 256, 64, 64), 128, 2, "first", stride=2, transposed=True),
    Conv((1, 512, 800), 256, 16, "first", stride=8, transposed=True),
    Conv((1, 64, 32, 32, 32), 32, 2, "last", stride=2, transposed=True),
]

# Each is two cases: the gradient for the input, and for the weights.
CONV_GRADIENTS = [
    Conv((32, 3, 224, 224), 64, 7, "last", stride=2),
    Conv((64, 64, 56, 56), 64, 3, "last"),
    Conv((64, 64, 56, 56), 256, 1, "last"),
    Conv((32, 128, 56, 56), 128, 3, "last", stride=2),
    Conv((32, 256, 14, 14), 256, 3, "first"),
    Conv((64, 512, 7, 7), 512, 3, "last"),
    Conv((32, 144, 56, 56), 144, 3, "last", groups=144),
    Conv((32, 192, 28, 28), 192, 7, "first", groups=192),
    Conv((8, 512, 1500), 512, 3, "first"),
    Conv((64, 256, 16, 16), 128, 4, "last", stride=2, transposed=True),
]

ATTENTION = [
    # Encoders: MiniLM, BERT, ViT, ViT-H, SigLIP, Swin and Whisper.
    Attention(32, 12, 128, 128, 32, "masked"),
    Attention(1, 12, 128, 128, 64),
    Attention(8, 16, 512, 512, 64, "masked"),
    Attention(64, 12, 197, 197, 64),
    Attention(16, 16, 257, 257, 80),
    Attention(8, 16, 729, 729, 72),
    Attention(512, 3, 49, 49, 32, "masked"),
    Attention(1, 20, 1500, 1500, 64),
    # Stable Diffusion, over itself and over its prompt, and Flux.
    Attention(2, 8, 4096, 4096, 40),
    Attention(2, 8, 4096, 77, 40),
    Attention(2, 8, 1024, 1024, 80),
    Attention(2, 8, 256, 256, 160),
    Attention(1, 24, 4608, 4608, 128),
    # Prompts: GPT-2, Llama 3, Qwen2, Phi-3, StableLM, Falcon and Gemma.
    Attention(8, 12, 1024, 1024, 64, "causal"),
    Attention(1, 32, 2048, 2048, 128, "causal", 4),
    Attention(1, 28, 1001, 1001, 128, "causal", 7),
    Attention(2, 32, 2047, 2047, 96, "causal"),
    Attention(1, 32, 1024, 1024, 160, "causal", 4),
    Attention(1, 71, 777, 777, 64, "causal", 71),
    Attention(1, 16, 2048, 2048, 256, "causal", 2),
    Attention(1, 32, 512, 4096, 128, "masked"),
    # One query, or a few, over a cache.
    Attention(1, 32, 1, 8192, 128, "plain", 4),
    Attention(32, 32, 1, 2048, 128, "plain", 4),
    Attention(8, 12, 1, 1023, 64, "masked"),
    Attention(1, 8, 1, 8192, 256, "plain", 8),
    Attention(4, 32, 1, 4001, 96),
    Attention(1, 32, 5, 16384, 128, "plain", 4),
    Attention(4, 16, 16, 8192, 64),
]

ATTENTION_GRADIENTS = [
    Attention(32, 12, 197, 197, 64),
    Attention(8, 12, 512, 512, 64, "masked"),
    Attention(1, 32, 2048, 2048, 128, "causal", 4),
    Attention(2, 32, 1000, 1000, 80, "causal"),
    Attention(2, 8, 4096, 77, 40),
]

POOLS_AND_NORMS = [
    Pool("max", (64, 64, 112, 112), 3, 2, "last"),
    Pool("max", (64, 64, 112, 112), 3, 2, "first"),
    Pool("max", (16, 128, 112, 112), 2, 2, "first"),
    Pool("max", (16, 256, 20, 20), 5, 1, "last"),
    Pool("avg", (32, 288, 35, 35), 3, 1, "last"),
    Pool("avg", (64, 128, 56, 56), 2, 2, "first"),
    Pool("avg", (64, 2048, 7, 7), 0, 1, "last"),
    Pool("avg", (64, 96, 56, 56), 0, 1, "first"),
    Norm("batch", (64, 256, 56, 56), "last"),
    Norm("batch", (64, 512, 14, 14), "first"),
    Norm("layer", (64, 96, 56, 56), "last"),
    Norm("group", (2, 320, 64, 64), "first", 32),
    Norm("group", (1, 128, 512, 512), "first", 32),
    Norm("group", (8, 64, 128, 128), "first", 64),
]

# The others are in f16 and bf16 by turns.
IN_F32 = [
    Matmul(1, 4096, 4096),
    Matmul(32, 4096, 4096),
    Matmul(197, 768, 3072),
    Matmul(768, 8192, 768, "TN"),
    Conv((32, 144, 56, 56), 144, 3, "first", groups=144),
    Pool("max", (32, 64, 112, 112), 3, 2, "first"),
    Norm("batch", (32, 64, 112, 112), "first"),
]
