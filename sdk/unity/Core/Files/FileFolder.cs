using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.IO;
using System.Linq;
using System.Threading;
using Culvert.Files;
using static System.IO.Path;

namespace Culvert
{
    /// <summary>Where received files go. Nothing outside it is written, and nothing in it is overwritten. Use one for all of a folder's transfers.</summary>
    [SuppressMessage("Design", "CA1001", Justification = "A semaphore holds nothing until its wait handle is asked for.")]
    public sealed class FileFolder
    {
        // Each has a thread. Further offers wait their turn.
        private const int MaxDownloads = 64;

        private static readonly TimeSpan LockRetry = TimeSpan.FromMilliseconds(5);

        private readonly Dictionary<string, TransferStream> claims = new();

        /// <summary>Touches no disk. The folder is made at the first offer.</summary>
        public FileFolder(string path)
        {
            Path = GetFullPath(path);
            (Partials, Receipts, Disk) = (new Partials(Path), new Receipts(Path, StatePath), new Disk(Path));
        }

        /// <summary>The folder's full path.</summary>
        public string Path { get; }

        /// <summary>Holds receipts, reservations and the lock. No safe name starts with a dot.</summary>
        internal string StatePath => Combine(Path, ".culvert-v1");

        internal Partials Partials { get; }

        internal Receipts Receipts { get; }

        internal Disk Disk { get; }

        internal SemaphoreSlim Downloads { get; } = new(MaxDownloads);

        /// <summary>Keeps senders from working out the margins of reservations.</summary>
        internal Guid Secret { get; } = Guid.NewGuid();

        /// <summary>Takes a partial file over. A sender that reconnects is often back before its old stream is seen to be dead.</summary>
        internal void Claim(string key, TransferStream transfer)
        {
            lock (claims)
            {
                var earlier = claims.GetValueOrDefault(key);
                claims[key] = transfer;
                earlier?.Stop(new CulvertException(Reasons.Replaced, "a newer offer of the same file took over"));
            }
        }

        internal void Unclaim(string key, TransferStream transfer)
        {
            lock (claims)
            {
                if (claims.GetValueOrDefault(key) == transfer)
                {
                    claims.Remove(key);
                }
            }
        }

        /// <summary>
        /// Keeps out other transfers and processes while room is counted, or a partial file is opened, deleted or named. Not every runtime
        /// can rename a file that is open, so this lock covers the moment between closing one and renaming it.
        /// </summary>
        internal LockedFile Lock(CancellationToken cancel)
        {
            Directory.CreateDirectory(StatePath);
            return LockedFile.Await(() => LockedFile.TryOpen(Combine(StatePath, "lock"), FileMode.OpenOrCreate), LockRetry, cancel);
        }

        /// <summary>Gives a finished partial file the first name that no other has in any case, since folders get copied to Windows.</summary>
        internal string Publish(LockedFile partial, string key, string offered, CancellationToken cancel)
        {
            using var locked = Lock(cancel);
            partial.Dispose();
            var taken = new HashSet<string>(Directory.EnumerateFileSystemEntries(Path).Select(entry => FileNames.Folded(GetFileName(entry))));
            for (int number = 0; ; number++)
            {
                string name = FileNames.Numbered(offered, number), path = Combine(Path, name);
                // The system knows of other clashes, such as short names and composed accents.
                if (!taken.Contains(FileNames.Folded(name)) && !File.Exists(path) && !Directory.Exists(path))
                {
                    // The receipt comes first, so that a crash here cannot make the sender's next offer a second copy.
                    Receipts.Write(key, name);
                    File.Move(partial.Path, path);
                    return name;
                }
            }
        }
    }
}
