using System;
using System.IO;
using System.Linq;
using System.Text.RegularExpressions;
using System.Threading;

namespace Culvert.Files
{
    /// <summary>
    /// A receipt says that a sender delivered a file, and holds the name that it was saved under. Only with a receipt is a sender told that
    /// the folder has a file, so it learns nothing of any other.
    /// </summary>
    internal sealed class Receipts
    {
        private const int MaxReceipts = 1024;

        private static readonly Regex AnyReceipt = new(@"^receipt-[0-9a-f]{64}\z");

        private readonly string folder, state;

        public Receipts(string folder, string state) => (this.folder, this.state) = (folder, state);

        /// <summary>The name of the offered file, if its sender has delivered it before and it is still there unchanged.</summary>
        public string? FindDelivered(string key, FileOffer offer, CancellationToken cancel)
        {
            try
            {
                string name = File.Exists(PathOf(key)) ? File.ReadAllText(PathOf(key)) : "";
                if (name != FileNames.Plain(name) || new FileInfo(Path.Combine(folder, name)) is var saved && (!LockedFile.IsPlain(saved) || saved.Length != offer.Size))
                {
                    return null;
                }
                using var file = Disk.OpenShared(saved.FullName);
                using var hash = new Hasher();
                hash.Add(file, cancel);
                return hash.Finish().SequenceEqual(offer.Hash) ? name : null;
            }
            catch (Exception e) when (FileErrors.IsDiskFailure(e))
            {
                return null; // so the file is saved again
            }
        }

        /// <summary>It needs the folder's lock. At the limit, the oldest quarter of the receipts go.</summary>
        public void Write(string key, string name)
        {
            if (Directory.EnumerateFiles(state, "receipt-*").Count() >= MaxReceipts)
            {
                foreach (var old in Partials.OldestFirst(state, AnyReceipt).SkipLast(MaxReceipts * 3 / 4))
                {
                    old.Delete();
                }
            }
            File.Delete(PathOf(key)); // so that no link is followed
            File.WriteAllText(PathOf(key), name);
        }

        private string PathOf(string key) => Path.Combine(state, $"receipt-{key}");
    }
}
