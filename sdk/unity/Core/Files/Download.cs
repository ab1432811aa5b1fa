using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Threading;

namespace Culvert.Files
{
    /// <summary>Fills an offer's partial file, checks it and gives it its name. It blocks, on a thread of its own.</summary>
    internal sealed class Download
    {
        public static readonly TimeSpan ProgressInterval = TimeSpan.FromMilliseconds(100);

        // How long the end of a transfer waits for the folder's lock, and how often a partial file in use is tried.
        private static readonly TimeSpan TidyTimeout = TimeSpan.FromSeconds(1), LockRetry = TimeSpan.FromMilliseconds(50);

        private readonly FileFolder folder;
        private readonly FileOffer offer;
        private readonly ReceiveOptions options;
        private readonly TransferStream transfer;
        private long stored;
        private bool spoilt; // the partial file is not worth keeping

        public Download(FileFolder folder, FileOffer offer, ReceiveOptions options, TransferStream transfer) =>
            (this.folder, this.offer, this.options, this.transfer, Key) = (folder, offer, options, transfer, Partials.KeyOf(offer));

        public string Key { get; }

        public long Resumed { get; private set; }

        public long Stored => Interlocked.Read(ref stored);

        public ReceivedFile Run()
        {
            try
            {
                // The partial file comes first, since another process that has it may be about to save this very file.
                using var partial = OpenPartial();
                try
                {
                    string? delivered = folder.Receipts.FindDelivered(Key, offer, transfer.Stopped);
                    spoilt = delivered != null;
                    return new ReceivedFile(offer, Path.Combine(folder.Path, delivered ?? Save(partial)), delivered != null);
                }
                finally
                {
                    Tidy(partial);
                }
            }
            catch (Exception e) when (FileErrors.IsDiskFailure(e))
            {
                throw FileErrors.OfFolder(e);
            }
        }

        private LockedFile OpenPartial() => LockedFile.Await(() =>
        {
            using (folder.Lock(transfer.Stopped))
            {
                return LockedFile.TryOpen(folder.Partials.PathOf(Key), FileMode.OpenOrCreate);
            }
        }, LockRetry, transfer.Stopped);

        private string Save(LockedFile partial)
        {
            using (var room = new Reservation(folder, partial.Path, offer.Size, options.KeepFree, transfer.Stopped))
            {
                try
                {
                    Fill(partial.Stream, room);
                }
                catch (Exception e)
                {
                    // A full disk is not to be left full.
                    var cause = FileErrors.IsDiskFailure(e) ? FileErrors.OfFolder(e) : transfer.Cause ?? e;
                    spoilt |= cause is CulvertException { Reason: Reasons.WrongHash or Reasons.SourceChanged or Reasons.DiskFull };
                    throw;
                }
            }
            return folder.Publish(partial, Key, offer.Name, transfer.Stopped);
        }

        private void Fill(FileStream file, Reservation room)
        {
            using var hash = new Hasher();
            if (file.Length > offer.Size)
            {
                file.SetLength(offer.Size);
            }
            hash.Add(file, transfer.Stopped);
            Interlocked.Exchange(ref stored, Resumed = file.Position);
            transfer.WriteAsync(FileWire.Encode(Reply.Start, Resumed)).GetAwaiter().GetResult();
            CopyRest(file, room, hash);
            if (!hash.Finish().SequenceEqual(offer.Hash))
            {
                throw new CulvertException(Reasons.WrongHash, "the data does not have the offered SHA-256, and was discarded");
            }
            file.Flush(flushToDisk: true);
        }

        // It reads to the stream's end, which is the sender's word that the source stayed the same.
        private void CopyRest(FileStream file, Reservation room, Hasher hash)
        {
            byte[] chunk = new byte[FileWire.ChunkSize];
            string name = offer.Name;
            for (var unshown = new Stopwatch(); ;)
            {
                long left = offer.Size - Stored;
                if (!unshown.IsRunning || left == 0 || unshown.Elapsed >= ProgressInterval)
                {
                    options.Progress?.Report(new FileProgress(offer.From, name, Resumed, Stored, offer.Size));
                    unshown.Restart();
                }
                int count = transfer.ReadAsync(chunk).GetAwaiter().GetResult();
                if (count == 0 && left == 0)
                {
                    return;
                }
                if (count == 0 || count > left)
                {
                    spoilt = count > left;
                    throw count == 0 ? FileErrors.EndedEarly : CulvertException.Protocol($"more came than the {offer.Size} bytes offered");
                }
                room.Take(count, left);
                file.Write(chunk, 0, count);
                hash.Add(new ArraySegment<byte>(chunk, 0, count));
                Interlocked.Add(ref stored, count);
            }
        }

        private void Tidy(LockedFile partial)
        {
            if (!partial.IsOpen)
            {
                return; // it has been published
            }
            using var patience = new CancellationTokenSource(TidyTimeout);
            try
            {
                using (folder.Lock(patience.Token))
                {
                    partial.Close(delete: spoilt || partial.Stream.Length == 0);
                    folder.Partials.Limit(folder.Disk.Spare(options.KeepFree));
                }
            }
            catch (Exception e) when (e is OperationCanceledException || FileErrors.IsDiskFailure(e))
            {
                // The next offer tidies the folder, and a spoilt file fails its hash again.
            }
        }
    }
}
