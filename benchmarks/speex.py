"""speexdsp's echo canceller, as a peer. It needs Debian's libspeexdsp1."""

import ctypes
import ctypes.util

import numpy as np

_SET_SAMPLING_RATE = 24
_PEAK = 2**14  # speexdsp takes 16-bit samples, and stops adapting near full scale


def _library():
    library = ctypes.CDLL(ctypes.util.find_library("speexdsp") or "libspeexdsp.so.1")
    library.speex_echo_state_init.restype = ctypes.c_void_p
    library.speex_echo_state_destroy.argtypes = [ctypes.c_void_p]
    library.speex_echo_ctl.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p]
    library.speex_echo_cancellation.argtypes = [ctypes.c_void_p] * 4
    return library


def _as_integers(signal, block):
    gain = _PEAK / np.abs(signal).max()
    return np.pad(np.round(gain * signal), (0, -len(signal) % block)).astype(np.int16)


def prepared(primary, reference, fs, taps=1024, block=256):
    """A job that runs speexdsp's loop alone, and returns the cleaned primary and the primary, as integers."""
    library = _library()
    heard, played = _as_integers(primary, block), _as_integers(reference, block)
    cleaned = np.empty_like(heard)

    def job():
        state = library.speex_echo_state_init(block, taps)
        library.speex_echo_ctl(state, _SET_SAMPLING_RATE, ctypes.byref(ctypes.c_int(int(fs))))
        first, second, third = (each.ctypes.data for each in (heard, played, cleaned))
        for offset in range(0, heard.nbytes, block * heard.itemsize):
            library.speex_echo_cancellation(state, first + offset, second + offset, third + offset)
        library.speex_echo_state_destroy(state)
        return cleaned, heard

    return job


def cancel(primary, reference, fs, taps=1024, block=256):
    """The cleaned primary. speexdsp also passes it through a notch at 0 Hz, which changes low frequencies."""
    cleaned, _ = prepared(primary, reference, fs, taps, block)()
    return cleaned[: len(primary)] * (np.abs(primary).max() / _PEAK)
