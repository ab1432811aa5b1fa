using System;
using System.Globalization;
using System.IO;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading;
using Culvert.Net;

namespace Culvert.Files
{
    /// <summary>
    /// Room set aside for the rest of a partial file. It is an empty file whose name has the final size, and counts for as long as it is
    /// locked, so every process sees it and none is left counting after a crash.
    /// </summary>
    internal sealed class Reservation : IDisposable
    {
        // The most that a transfer writes between two looks at the disk.
        private const long MaxUnmeasured = 1 << 20;

        private static readonly Regex AnyReservation = new(@"^reserved-([0-9]{1,16})(\.culvert-partial-v1-[0-9a-f]{64})\z");

        private readonly FileFolder folder;
        private readonly LockedFile file;
        private readonly long keepFree, floor;
        private readonly CancellationToken cancel;
        private long measured;

        /// <summary>Abandoned partial files count as room, but are cleared for it only as data comes, so a mere offer costs nobody their progress.</summary>
        public Reservation(FileFolder folder, string partial, long size, long keepFree, CancellationToken cancel)
        {
            (this.folder, this.keepFree, this.cancel, floor) = (folder, keepFree, cancel, folder.Disk.Floor(keepFree));
            using var locked = folder.Lock(cancel);
            long abandoned = folder.Partials.Limit(folder.Disk.Spare(keepFree)), needed = Missing(partial, size), promised = Promised();
            // An exact limit would let a sender measure the free space with a few offers. The margin is the same for each offer of one
            // file, so a transfer that fitted still does when it resumes.
            long margin = Convert.ToInt64(Pins.Hash(Encoding.UTF8.GetBytes(folder.Secret + partial)).Substring(0, 15), 16) % ((Math.Min(floor, Disk.MaxDefaultKeepFree) / 4) + 1);
            long room = folder.Disk.Spare(keepFree) + abandoned - promised - margin;
            file = needed > room
                ? throw new CulvertException(Reasons.DiskFull, $"the file needs {needed} bytes, and {Math.Max(room, 0)} are to spare: free some space, or lower KeepFree")
                : LockedFile.TryOpen(Path.Combine(folder.StatePath, FormattableString.Invariant($"reserved-{size}{Path.GetFileName(partial)}")), FileMode.OpenOrCreate)
                    ?? throw new IOException("another process has reserved room for the file");
        }

        /// <summary>Makes room for the next write, of the bytes that are left. It fails if another program has taken the room.</summary>
        public void Take(long write, long left)
        {
            if (write > measured)
            {
                // The step is small beside what is kept free, as many transfers may be counting on the same spare bytes.
                measured = Math.Min(left, Math.Max(write, Math.Min(floor / 128, MaxUnmeasured)));
                if (folder.Disk.Spare(keepFree) < measured)
                {
                    using var locked = folder.Lock(cancel);
                    if (!folder.Partials.Free(measured - folder.Disk.Spare(keepFree)))
                    {
                        throw new CulvertException(Reasons.DiskFull, "something else took the space during the transfer: free some, or lower KeepFree");
                    }
                }
            }
            measured -= write;
        }

        public void Dispose()
        {
            try
            {
                file.Close(delete: true);
            }
            catch (Exception e) when (FileErrors.IsDiskFailure(e))
            {
                // Another process is looking at it, and will delete it.
            }
        }

        private static long Missing(string partial, long size) => new FileInfo(partial) is { Exists: true } info ? Math.Max(size - info.Length, 0) : 0;

        // What the other transfers have yet to write. It deletes the reservations of the dead.
        private long Promised()
        {
            long total = 0;
            foreach (var other in Partials.OldestFirst(folder.StatePath, AnyReservation))
            {
                var fields = AnyReservation.Match(other.Name).Groups;
                total += LockedFile.TryDelete(other.FullName) ? 0 : Missing(Path.Combine(folder.Path, fields[2].Value), long.Parse(fields[1].Value, CultureInfo.InvariantCulture));
            }
            return total;
        }
    }
}
