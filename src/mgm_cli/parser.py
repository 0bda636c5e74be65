"""The commands and their flags."""

import argparse
import os
from pathlib import Path

from mgm_cli import options

# The local stack of a client command chooses these itself.
_SERVER_ONLY = {"host", "port", "grpc_port", "brains", "mouths", "vocoders", "service_secret", "max_requests"} | {
    "api_keys",
    "allow_anonymous",
    "allowed_origins",
    "media_hosts",
    "waive_consent",
}
_AUDIO_FILE = "audio file to write: .wav, .mp3, .flac, .opus, .ogg, .aac or .pcm"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mgm-omni", description="Ask in text, speech, picture or video; hear the answer.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, usage: str, group: "argparse._SubParsersAction[argparse.ArgumentParser]" = commands
    ) -> argparse.ArgumentParser:
        return group.add_parser(name, help=summary, description=summary, usage=f"%(prog)s {usage} [options]")

    chat = command("chat", "print a reply and speak it; with no input, hold a conversation", "[TEXT]")
    chat.add_argument("text", nargs="?", metavar="TEXT")
    for kind in ("image", "video", "audio"):
        chat.add_argument(f"--{kind}", type=Path, action="append", default=[], metavar="FILE", help="may be repeated")
    chat.add_argument("--system", metavar="TEXT", help="system message")
    chat.add_argument("--max-tokens", type=int, metavar="N", help="longest reply")
    spoken = chat.add_mutually_exclusive_group()
    spoken.add_argument("-o", "--output", type=Path, metavar="FILE", help=f"{_AUDIO_FILE} (default: a new reply.wav)")
    spoken.add_argument("--text-only", action="store_true", help="do not speak")
    _add_voice_flags(chat)
    _add_client_flags(chat)

    speak = command("speak", "speak a text of any length", "(TEXT | -i FILE) -o FILE")
    _add_text_source(speak)
    speak.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=_AUDIO_FILE)
    speak.add_argument("--tokens", type=Path, metavar="FILE", help="also save the speech tokens, as a JSON list")
    _add_voice_flags(speak)
    _add_client_flags(speak)

    vocode = command("vocode", "turn speech tokens into sound", "TOKENS.json -o FILE")
    vocode.add_argument("tokens", type=Path, metavar="TOKENS.json")
    vocode.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=_AUDIO_FILE)
    _add_voice_flags(vocode)
    _add_client_flags(vocode)

    transcribe = command("transcribe", "write down what a recording says", "FILE")
    transcribe.add_argument("file", type=Path, metavar="FILE")
    transcribe.add_argument("--language", default="", metavar="CODE", help="such as en or zh (default: detected)")
    _add_client_flags(transcribe)

    _add_text_source(command("normalize", "print a text as it would be spoken", "(TEXT | -i FILE)"))

    voices = commands.add_parser("voices", help="add, list or remove stored voices")
    actions = voices.add_subparsers(dest="action", required=True, metavar="ACTION")
    add = command("add", "store a voice from 3 to 10 s of speech", "NAME FILE --consent TEXT", actions)
    add.add_argument("name", metavar="NAME")
    add.add_argument("file", type=Path, metavar="FILE")
    _add_clip_flags(add)
    remove = command("remove", "delete a stored voice", "NAME", actions)
    remove.add_argument("name", metavar="NAME")
    for action in (add, command("list", "list the voices", "", actions), remove):
        _add_client_flags(action)

    serve = command("serve", "run one service, or with no role the whole stack", "[ROLE]")
    serve.add_argument("role", nargs="?", choices=list(options.ROLES))
    options.add_flags(serve.add_argument_group("settings, each also an MGM_* variable"), options.DECLARED)

    doctor = command("doctor", "load the models, speak and transcribe, and report what is wrong", "[--full]")
    doctor.add_argument("--full", action="store_true", help="also question the brain, and compare with --exact")
    _add_stack_flags(doctor)
    return parser


def _add_text_source(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?", metavar="TEXT")
    source.add_argument("-i", "--input", metavar="FILE", help="UTF-8 text or markdown; - is standard input")


def _add_voice_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--voice", metavar="NAME|FILE", help="a stock or stored voice, or a clip to clone")
    _add_clip_flags(parser)
    parser.add_argument("--temperature", type=float, metavar="N", help="0 is greedy (default: 0.3)")
    parser.add_argument("--seed", type=int, metavar="N", help="makes the result repeatable")


def _add_clip_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--voice-text", metavar="TEXT", help="what the clip says (default: as Whisper hears it)")
    parser.add_argument(
        "--consent",
        nargs="?",
        const="The caller attests that the speaker agreed.",
        metavar="TEXT",
        help="state that the speaker agreed to be cloned, and how",
    )


def _add_client_flags(parser: argparse.ArgumentParser) -> None:
    server = parser.add_argument_group("to use a running server, in place of a local stack")
    server.add_argument("--url", default=os.environ.get("MGM_URL"), help="its address (or MGM_URL)")
    server.add_argument("--api-key", default=os.environ.get("MGM_API_KEY"), metavar="KEY", help="(or MGM_API_KEY)")
    _add_stack_flags(parser)


def _add_stack_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings of the local stack, each also an MGM_* variable")
    options.add_flags(group, [name for name in options.DECLARED if name not in _SERVER_ONLY])
