using System;
using System.Collections.Generic;
using System.IO;
using System.Threading;

namespace Culvert.Files
{
    /// <summary>A file that is open, and locked against other transfers and processes until it is closed.</summary>
    internal sealed class LockedFile : IDisposable
    {
        // On Unix a process loses its lock on a range when it closes any handle of the file, so it must never open a second.
        private static readonly HashSet<string> Held = new();

        private LockedFile(string path, FileStream stream) => (Path, Stream) = (path, stream);

        public string Path { get; }

        public FileStream Stream { get; }

        public bool IsOpen { get; private set; } = true;

        public static bool IsPlain(FileInfo file) => file.Exists && (file.Attributes & FileAttributes.ReparsePoint) == 0;

        public static LockedFile Await(Func<LockedFile?> open, TimeSpan retry, CancellationToken cancel)
        {
            for (; ; cancel.WaitHandle.WaitOne(retry))
            {
                cancel.ThrowIfCancellationRequested();
                if (open() is { } file)
                {
                    return file;
                }
            }
        }

        /// <summary>Gives null if another has the file, or if it is gone. A link is deleted, and never followed.</summary>
        public static LockedFile? TryOpen(string path, FileMode mode)
        {
            lock (Held)
            {
                FileStream? stream = null;
                try
                {
                    if (Held.Contains(path))
                    {
                        return null;
                    }
                    if (new FileInfo(path) is { Exists: true } existing && !IsPlain(existing))
                    {
                        existing.Delete();
                    }
                    stream = new FileStream(path, mode, FileAccess.ReadWrite, FileShare.None, bufferSize: 1);
                    LockRange(stream);
                    Held.Add(path);
                    return new LockedFile(path, stream);
                }
                catch (IOException e) when (IsBusy(e) || (e is FileNotFoundException && mode == FileMode.Open))
                {
                    stream?.Dispose();
                    return null;
                }
            }
        }

        /// <summary>Deletes a file, unless another has it, and says whether it did.</summary>
        public static bool TryDelete(string path)
        {
            var file = TryOpen(path, FileMode.Open);
            file?.Close(delete: true);
            return file != null;
        }

        public void Close(bool delete)
        {
            Dispose();
            if (delete)
            {
                File.Delete(Path);
            }
        }

        public void Dispose()
        {
            lock (Held)
            {
                if (IsOpen)
                {
                    IsOpen = false;
                    Held.Remove(Path);
                    Stream.Dispose();
                }
            }
        }

        // The first two are the codes of Windows, which Mono uses everywhere.
        private static bool IsBusy(IOException e)
        {
            const int SharingViolation = unchecked((int)0x80070020), LockViolation = unchecked((int)0x80070021), LinuxWouldBlock = 11, MacWouldBlock = 35;
            return e.HResult is SharingViolation or LockViolation or LinuxWouldBlock or MacWouldBlock;
        }

        // Mono on Unix enforces FileShare.None only within its own process.
        private static void LockRange(FileStream stream)
        {
            try
            {
                stream.Lock(0, 1);
            }
            catch (Exception e) when (e is NotSupportedException || (e is IOException failure && !IsBusy(failure)))
            {
                // .NET on macOS has no such locks and needs none. A file system without them is used without them.
            }
        }
    }
}
