"""WebRTC's echo canceller AEC3, through livekit's local audio processing module."""

import numpy as np
from livekit import rtc
from scipy import signal

FULL_SCALE = 32767


def frames(samples, fs):
    """The module takes 10 ms of 16-bit samples, and overwrites them."""
    size = fs // 100
    whole = np.rint(np.clip(samples[: len(samples) // size * size], -1, 1) * FULL_SCALE).astype(np.int16)
    return [rtc.AudioFrame(block.tobytes(), fs, 1, size) for block in whole.reshape(-1, size)]


def process(heard, played):
    module = rtc.AudioProcessingModule(echo_cancellation=True)
    for near, far in zip(heard, played, strict=True):
        module.process_reverse_stream(far)
        module.process_stream(near)
    return np.frombuffer(b"".join(each.data for each in heard), np.int16) / FULL_SCALE


def cancel(primary, reference, fs):
    """The output, moved earlier by the module's own latency so that it lines up with the primary."""
    output = process(*(frames(np.pad(each, (0, fs // 20)), fs) for each in (primary, reference)))
    latency = np.argmax(signal.correlate(output, primary)[len(primary) - 1 :][: fs // 50])
    return output[latency:][: len(primary)]
