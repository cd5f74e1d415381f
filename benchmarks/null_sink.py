"""A private PulseAudio server whose only card is a null sink: what is played is recorded, and nothing else."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

FS = 8000
ALSA = "pcm.!default { type pulse }\nctl.!default { type pulse }\n"


def available():
    """Whether PulseAudio, sounddevice, PortAudio and the plug-in that joins them are all installed."""
    if not all(map(shutil.which, ("pulseaudio", "pacat"))):
        return False
    with null_sink() as environment:
        command = [sys.executable, "-c", "import sounddevice; assert sounddevice.query_devices()"]
        return subprocess.run(command, env=environment, capture_output=True).returncode == 0


@contextmanager
def running(command, environment, **options):
    with subprocess.Popen(command, env=environment, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def null_sink():
    """Yields the environment under which a process finds this server and no other."""
    with tempfile.TemporaryDirectory(prefix="pulse") as name:  # short, as a socket's name must be
        folder = Path(name)
        socket, nowhere = folder / "socket", f"unix:path={folder}/none"
        (folder / "alsa.conf").write_text(ALSA)
        (folder / "client.conf").write_text("autospawn = no\n")
        environment = {
            **{key: value for key, value in os.environ.items() if key != "DISPLAY"},
            **dict.fromkeys(("XDG_RUNTIME_DIR", "PULSE_RUNTIME_PATH", "PULSE_STATE_PATH"), name),
            **dict.fromkeys(("DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"), nowhere),
            "PULSE_SERVER": f"unix:{socket}",
            "PULSE_COOKIE": str(folder / "cookie"),
            "PULSE_CLIENTCONFIG": str(folder / "client.conf"),
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
            "JACK_DEFAULT_SERVER": folder.name,
            "JACK_NO_START_SERVER": "1",
        }
        server = [
            *("pulseaudio", "-n", "--daemonize=no", "--use-pid-file=no", "--exit-idle-time=-1"),
            *("--realtime=no", "--high-priority=no", "--disable-shm=yes"),
            *("-L", f"module-null-sink format=float32le rate={FS} channels=2 norewinds=1"),
            *("-L", f"module-native-protocol-unix socket={socket} auth-anonymous=1 auth-cookie-enabled=0"),
        ]
        with running(server, {**environment, "HOME": name}, stderr=subprocess.DEVNULL) as process:
            while not socket.exists():
                assert process.poll() is None, "pulseaudio did not start"
                time.sleep(0.05)
            yield environment


@contextmanager
def playing(environment, signal):
    """Play a signal, (samples, 2), into the sink."""
    with tempfile.TemporaryFile() as file:
        file.write(np.asarray(signal, "<f4").tobytes())
        file.seek(0)
        with running(["pacat", "--format=float32le", f"--rate={FS}", "--channels=2"], environment, stdin=file):
            yield


def tone(seconds, frequency=210, level=0.1):
    return np.outer(level * np.sin(2 * np.pi * frequency * np.arange(seconds * FS) / FS), [1, 1])
