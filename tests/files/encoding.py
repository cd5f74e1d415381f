"""Sound in the containers of phones and cameras, written with PyAV."""

import numpy as np
import pytest


def encode(name, signal, fs, codec, options=None, quality=None):
    av = pytest.importorskip("av")
    layout = ("mono", "stereo")[signal.shape[1] - 1]
    with av.open(str(name), "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate=fs, layout=layout, options=quality or {})
        frame = av.AudioFrame.from_ndarray(np.float32(signal).reshape(1, -1), format="flt", layout=layout)
        frame.sample_rate, frame.pts = fs, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
