using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text;
using System.Text.RegularExpressions;
using Culvert.Net;

namespace Culvert.Files
{
    /// <summary>A folder's partial files, in the format of docs/file-protocol.md. Listing and clearing them needs the folder's lock.</summary>
    internal sealed class Partials
    {
        public const string Family = ".culvert-partial-";

        private const int MaxAbandoned = 256;

        private static readonly TimeSpan Lifetime = TimeSpan.FromDays(7);
        private static readonly Regex AnyPartial = new(@"^\.culvert-partial-v[0-9]+-[0-9a-f]{64}(\.done)?\z");

        private readonly string folder;

        public Partials(string folder) => this.folder = folder;

        /// <summary>It depends on the verified sender, so no other member can add to a partial file, hold it, or learn of it.</summary>
        public static string KeyOf(FileOffer offer) =>
            Pins.Hash(Encoding.UTF8.GetBytes(FormattableString.Invariant($"{offer.From}\0{FileNames.Plain(offer.SentName)}\0{offer.Size}\0{offer.Sha256}")));

        /// <summary>The plain files in a directory whose names match.</summary>
        public static List<FileInfo> OldestFirst(string directory, Regex names) => new DirectoryInfo(directory).EnumerateFiles()
            .Where(file => names.IsMatch(file.Name) && LockedFile.IsPlain(file)).OrderBy(file => file.LastWriteTimeUtc).ToList();

        public string PathOf(string key) => Path.Combine(folder, $"{Family}v1-{key}");

        /// <summary>
        /// Clears the oldest abandoned partial files until they are few enough, and take no more of the disk than they leave to spare. The
        /// newest stays whatever its size, so that a file which needs most of the disk resumes. It returns the size of those that are left.
        /// </summary>
        public long Limit(long spare)
        {
            var abandoned = Abandoned();
            long total = abandoned.Sum(file => file.Length);
            int left = abandoned.Count;
            foreach (var file in abandoned)
            {
                if (DateTime.UtcNow - file.LastWriteTimeUtc < Lifetime && (left == 1 || (left <= MaxAbandoned && total <= spare)))
                {
                    break;
                }
                (left, total, spare) = (left - 1, total - file.Length, spare + file.Length);
                LockedFile.TryDelete(file.FullName);
            }
            return total;
        }

        /// <summary>Clears abandoned partial files, oldest first, and says whether that has freed so many bytes.</summary>
        public bool Free(long bytes)
        {
            foreach (var file in Abandoned().TakeWhile(_ => bytes > 0))
            {
                bytes -= LockedFile.TryDelete(file.FullName) ? file.Length : 0;
            }
            return bytes <= 0;
        }

        // Those that no transfer in any process has. One that belongs to another user is none of ours.
        private List<FileInfo> Abandoned() => OldestFirst(folder, AnyPartial).FindAll(file =>
        {
            try
            {
                using var opened = LockedFile.TryOpen(file.FullName, FileMode.Open);
                return opened != null;
            }
            catch (UnauthorizedAccessException)
            {
                return false;
            }
        });
    }
}
