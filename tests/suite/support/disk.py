"""Shows a folder through FUSE, as a disk with chosen quirks, until standard input ends.

    disk.py BACKING MOUNTPOINT [QUIRK...]

| Quirk | The disk |
|---|---|
| `folds` | keeps a name's spelling, and ignores its case and Unicode form, as APFS does |
| `ignores-locks` | grants every byte-range lock on a file, and reports none |
| `ignores-flock` | grants every `flock` on a file |
| `keeps-locks` | never lets go of a byte-range lock on a file |
| `refuses-locks` | answers every byte-range lock on a file with ENOLCK |
| `new-inodes` | gives the kernel a new inode at each lookup of a folder |
| `new-inode-once` | gives it a new one at the first lookup of a file that has been made |
| `read-only` | cannot be written |

It speaks the kernel's protocol itself, because the bindings hide locks and inodes. All spellings of
a path have one inode number, but each is an inode of its own to the kernel. Otherwise Linux would
skip a rename that changes only case. For speed, the kernel may cache the topmost folders and those
in `.git`, and nothing else.
"""

import contextlib
import ctypes
import errno
import itertools
import os
import select
import socket
import stat
import struct
import subprocess
import sys
import unicodedata

BACKING, MOUNTPOINT, *QUIRKS = map(os.fsencode, sys.argv[1:])
LIBC = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, EXCHANGE, F_UNLCK = -100, 2, 2

paths = {1: BACKING}  # By node. A node whose file is gone has none.
nodes = {}  # By inode number and misspellings.
misspellings = {1: ()}  # The names on the way to each node that are not as they are listed.
opened = {}  # Each open descriptor's node.
listings = {}
kept_locks = {}  # By node.
numbers = itertools.count(2)


def fold(name):
    decomposed = unicodedata.normalize("NFD", os.fsdecode(name))
    return unicodedata.normalize("NFD", decomposed.casefold())


def path_of(node):
    if node not in paths:
        raise OSError(errno.ENOENT, "gone")
    return paths[node]


def child(node, name):
    folder = path_of(node)
    if b"folds" in QUIRKS and not os.path.lexists(folder + b"/" + name):
        key = fold(name)
        name = next((one for one in os.listdir(folder) if fold(one) == key), name)
    return folder + b"/" + name


def names(data):
    return data.split(b"\0")


def attributes(found):
    times = [divmod(ns, 10**9) for ns in (found.st_atime_ns, found.st_mtime_ns, found.st_ctime_ns)]
    seconds, nanoseconds = zip(*times, strict=True)
    sizes = (found.st_ino, found.st_size, found.st_blocks)
    access = (found.st_mode, found.st_nlink, found.st_uid, found.st_gid)
    return struct.pack("6Q10I", *sizes, *seconds, *nanoseconds, *access, 0, 4096, 0)


def entry(parent, path, name):
    found = os.lstat(path)
    way = misspellings[parent] + (() if path.endswith(b"/" + name) else (name,))
    key = (found.st_ino, way)
    is_new = b"new-inodes" in QUIRKS and stat.S_ISDIR(found.st_mode)
    if is_new or nodes.get(key) not in paths:
        nodes[key] = next(numbers)
    paths[nodes[key]], misspellings[nodes[key]] = path, way
    is_lasting = b"/.git" in path or os.path.dirname(path) == BACKING
    seconds = 600 if is_lasting and stat.S_ISDIR(found.st_mode) and not is_new else 0
    return struct.pack("4Q2I", nodes[key], 0, seconds, 0, 0, 0) + attributes(found)


def target_of(node):
    """A file that has been removed is still there for those who have it open."""
    return next((handle for handle, its in opened.items() if its == node), None) or path_of(node)


def forget_path(path):
    for node in [node for node, its in paths.items() if its == path]:
        del paths[node]


def init(_, data):
    big_writes, posix_locks, flock = 1 << 5, 1 << 1, 1 << 10
    flags = big_writes
    if any(quirk.endswith(b"-locks") for quirk in QUIRKS):
        flags |= posix_locks
    if b"ignores-flock" in QUIRKS:
        flags |= flock
    return struct.pack("4I2H2I36x", 7, 31, 0, flags, 0, 0, 1 << 17, 1)


def lookup(node, data):
    return entry(node, child(node, data[:-1]), data[:-1])


def get_attributes(node, _):
    target = target_of(node)
    found = os.stat(target) if isinstance(target, int) else os.lstat(target)
    return bytes(16) + attributes(found)


def set_attributes(node, data):
    valid, size, atime, mtime, anano, mnano, mode = struct.unpack_from("I12xQ8xQQ8xII4xI", data)
    if valid & 1:
        os.chmod(target_of(node), stat.S_IMODE(mode))
    if valid & 8:
        os.truncate(paths.get(node) or target_of(node), size)
    if valid & 32:
        os.utime(target_of(node), ns=(atime * 10**9 + anano, mtime * 10**9 + mnano))
    return get_attributes(node, b"")


def make(node, name, how):
    path = child(node, name)
    how(path)
    return entry(node, path, name)


def symlink(node, data):
    name, target, _ = names(data)
    return make(node, name, lambda path: os.symlink(target, path))


def mknod(node, data):
    return make(node, data[16:-1], lambda path: os.mknod(path, *struct.unpack_from("I", data)))


def mkdir(node, data):
    return make(node, data[8:-1], lambda path: os.mkdir(path, *struct.unpack_from("I", data)))


def link(node, data):
    source = path_of(*struct.unpack_from("Q", data))
    return make(node, data[8:-1], lambda path: os.link(source, path, follow_symlinks=False))


def remove(node, data):
    path = child(node, data[:-1])
    (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    forget_path(path)


def rename(node, data, flags=0, start=8):
    (new_node,), (old_name, new_name, _) = struct.unpack_from("Q", data), names(data[start:])
    old, new = child(node, old_name), child(new_node, new_name)
    if old == new:
        new = path_of(new_node) + b"/" + new_name
    if LIBC.renameat2(AT_FDCWD, old, AT_FDCWD, new, flags) != 0:
        raise OSError(ctypes.get_errno(), "rename")
    if flags != EXCHANGE and old != new:
        forget_path(new)
    for moved, path in list(paths.items()):
        for source, target in [(old, new), (new, old)][: 1 + (flags == EXCHANGE)]:
            if path == source or path.startswith(source + b"/"):
                paths[moved] = target + path[len(source) :]


def rename_with_flags(node, data):
    return rename(node, data, struct.unpack_from("8xI", data)[0], 16)


def handle_for(node, descriptor):
    opened[descriptor] = node
    no_flush = 1 << 5
    return struct.pack("QI4x", descriptor, no_flush)


def open_file(node, data):
    (flags,) = struct.unpack_from("I", data)
    return handle_for(node, os.open(path_of(node), flags & (os.O_ACCMODE | os.O_APPEND)))


def create(node, data):
    flags, mode = struct.unpack_from("II", data)
    path = child(node, data[16:-1])
    descriptor = os.open(path, flags, mode)
    made = entry(node, path, data[16:-1])
    if b"new-inode-once" in QUIRKS:
        del nodes[os.fstat(descriptor).st_ino, ()]
    return made + handle_for(struct.unpack_from("Q", made)[0], descriptor)


def read(_, data):
    descriptor, offset, size = struct.unpack_from("QQI", data)
    return os.pread(descriptor, size, offset)


def write(_, data):
    descriptor, offset = struct.unpack_from("QQ", data)
    return struct.pack("I4x", os.pwrite(descriptor, data[40:], offset))


def release(_, data):
    (descriptor,) = struct.unpack_from("Q", data)
    del opened[descriptor]
    os.close(descriptor)


def open_folder(node, _):
    handle = next(numbers)
    listings[handle] = None
    return struct.pack("Q8x", handle)


def read_folder(node, data):
    handle, offset, size = struct.unpack_from("QQI", data)
    if offset == 0:
        listings[handle] = [(one.name, one.inode()) for one in os.scandir(path_of(node))]
    reply = b""
    for following, (name, inode) in enumerate(listings[handle][offset:], offset + 1):
        record = struct.pack("QQII", inode, following, len(name), 0) + name + bytes(-len(name) % 8)
        if len(reply) + len(record) > size:
            break
        reply += record
    return reply


def release_folder(_, data):
    del listings[struct.unpack_from("Q", data)[0]]


def statfs(*_):
    disk = os.statvfs(BACKING)
    counts = (disk.f_blocks, disk.f_bfree, disk.f_bavail, disk.f_files, disk.f_ffree)
    return struct.pack("5Q3I28x", *counts, disk.f_bsize, 255, disk.f_frsize)


def get_lock(node, _):
    return kept_locks.get(node, struct.pack("QQII", 0, 0, F_UNLCK, 0))


def set_lock(node, data):
    if node in kept_locks:
        raise OSError(errno.EAGAIN, "lock")
    if b"keeps-locks" in QUIRKS:
        kept_locks[node] = data[16:36] + bytes(4)
    if b"refuses-locks" in QUIRKS:
        raise OSError(errno.ENOLCK, "lock")


def unsupported(*_):
    raise OSError(errno.ENOSYS, "unsupported")


UNANSWERED = {2, 36, 42}  # FORGET, INTERRUPT and BATCH_FORGET.
OPERATIONS = {
    1: lookup,
    3: get_attributes,
    4: set_attributes,
    5: lambda node, _: os.readlink(path_of(node)),
    6: symlink,
    8: mknod,
    9: mkdir,
    10: remove,
    11: remove,
    12: rename,
    13: link,
    14: open_file,
    15: read,
    16: write,
    17: statfs,
    18: release,
    26: init,
    27: open_folder,
    28: read_folder,
    29: release_folder,
    31: get_lock,
    32: set_lock,
    33: set_lock,
    35: create,
    45: rename_with_flags,
}


def serve(device):
    while sys.stdin not in select.select([device, sys.stdin], [], [])[0]:
        try:
            request = os.read(device, 1 << 18)
        except BlockingIOError:
            continue
        operation, unique, node = struct.unpack_from("4xIQQ", request)
        if operation in UNANSWERED:
            continue
        try:
            failure, reply = 0, OPERATIONS.get(operation, unsupported)(node, request[40:]) or b""
        except OSError as error:
            failure, reply = -error.errno, b""
        # The caller may have been killed meanwhile.
        with contextlib.suppress(FileNotFoundError):
            os.write(device, struct.pack("IiQ", 16 + len(reply), failure, unique) + reply)


def main():
    ours, theirs = socket.socketpair()
    environment = {**os.environ, "_FUSE_COMMFD": str(theirs.fileno())}
    mount = ["fusermount3", "-oro" if b"read-only" in QUIRKS else "-orw", "--", MOUNTPOINT]
    subprocess.run(mount, env=environment, pass_fds=[theirs.fileno()], check=True)
    try:
        (device,) = socket.recv_fds(ours, 1, 1)[1]
        os.set_blocking(device, False)
        os.umask(0)
        print("mounted", flush=True)
        serve(device)
    finally:
        subprocess.run(["fusermount3", "-uz", "--", MOUNTPOINT], check=True)


main()
