using System;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Files
{
    /// <summary>One try at sending one version of a file, on one stream.</summary>
    internal sealed class Upload
    {
        private readonly FileSource source;
        private readonly FileVersion version;
        private readonly Gate.Arrival arrival;
        private readonly Workers workers;
        private readonly IProgress<FileProgress>? progress;
        private Task? writing;

        public Upload(FileSource source, FileVersion version, Gate.Arrival arrival, Workers workers, IProgress<FileProgress>? progress) =>
            (this.source, this.version, this.arrival, this.workers, this.progress) = (source, version, arrival, workers, progress);

        public bool Answered { get; private set; }

        public long Resumed { get; private set; }

        public long Stored { get; private set; }

        public long Sent { get; private set; }

        /// <summary>Ends once the receiver has saved the file, and closes the stream.</summary>
        public async Task RunAsync(PipeStream stream, CancellationToken cancel)
        {
            using var transfer = new TransferStream(stream, cancel);
            try
            {
                await transfer.WriteAsync(FileWire.Encode(version.Offer)).ConfigureAwait(false);
                await FollowRepliesAsync(stream, transfer).ConfigureAwait(false);
                stream.Dispose();
            }
            catch (Exception e)
            {
                transfer.Abort(e).Throw();
            }
            finally
            {
                await (writing ?? Task.CompletedTask).ConfigureAwait(false);
            }
        }

        private async Task FollowRepliesAsync(PipeStream stream, TransferStream transfer)
        {
            while (true)
            {
                var (kind, count) = await FileWire.ReadReplyAsync(transfer.ReadExactlyAsync).ConfigureAwait(false);
                Answered = true;
                if (kind is < Reply.Progress or > Reply.Saved)
                {
                    continue; // from a later version
                }
                if (count > (ulong)version.Offer.Size || (kind == Reply.Start && writing != null))
                {
                    throw CulvertException.Protocol("the receiver's reply is out of place, or beyond the file's end");
                }
                if (kind == Reply.Start)
                {
                    Resumed = (long)count;
                    bool shared = stream.Share(version.Offer.Sha256, Resumed);
                    arrival.Arrive();
                    writing = workers.RunOnThread("Culvert upload", () => Write(stream, transfer, shared));
                }
                if (writing != null)
                {
                    Stored = Math.Max(Stored, (long)count);
                    progress?.Report(new FileProgress(stream.Player, source.Name, Resumed, Stored, version.Offer.Size));
                }
                if (kind == Reply.Saved)
                {
                    return;
                }
            }
        }

        // Closing this half of the stream is the sender's word that the source did not change.
        private long Write(PipeStream stream, TransferStream transfer, bool shared)
        {
            try
            {
                if (shared)
                {
                    arrival.Wait();
                }
                source.Read(version.Stamp, version.Recent, Resumed, chunk =>
                {
                    stream.Write(chunk.Array, chunk.Offset, chunk.Count);
                    Sent += chunk.Count;
                }, transfer.Stopped);
                stream.CloseWrite();
            }
            catch (CulvertException e) when (e.Reason != Reasons.SourceChanged)
            {
                // A broken stream is for the reader of replies to find, after any last reply.
            }
            catch (Exception e)
            {
                transfer.Stop(FileErrors.IsDiskFailure(e) ? FileErrors.OfSource(e) : e);
            }
            return Sent;
        }
    }
}
