using System;
using System.Diagnostics;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Client;
using Culvert.Net;

namespace Culvert.Files
{
    /// <summary>The tries to get a file to one member.</summary>
    internal sealed class FileSender
    {
        // This gives up on a file that is still being written.
        private const int MaxRestarts = 3;

        private readonly Pipe pipe;
        private readonly Workers workers;
        private readonly FileSource source;
        private readonly string player;
        private readonly SendOptions options;
        private readonly Backoff backoff = new(new Random());
        private readonly Stopwatch stuck = new();
        private bool answered, ignored, sameAgain;
        private int restarts;
        private long sent;

        public FileSender(Pipe pipe, Workers workers, FileSource source, string player, SendOptions options) =>
            (this.pipe, this.workers, this.source, this.player, this.options) = (pipe, workers, source, player, options);

        public async Task<long> RunAsync(CancellationToken cancel)
        {
            using var arrival = new Gate.Arrival(source.Gate);
            while (true)
            {
                try
                {
                    await TryAsync(arrival, cancel).ConfigureAwait(false);
                    return sent;
                }
                catch (CulvertException e)
                {
                    cancel.ThrowIfCancellationRequested();
                    if (pipe.Error is { } closed)
                    {
                        throw closed.Copy();
                    }
                    if (!IsWorthAnotherTry(e))
                    {
                        throw;
                    }
                }
                arrival.Expect(resuming: sent > 0);
                await Task.Delay(TimeSpan.FromSeconds(backoff.Next(null)), cancel).ConfigureAwait(false);
            }
        }

        private bool IsWorthAnotherTry(CulvertException failure)
        {
            stuck.Start();
            switch (failure.Reason)
            {
                case Reasons.LimitReached:
                    stuck.Reset();
                    return true;
                case Reasons.SourceChanged or Reasons.WrongHash:
                    return ++restarts <= MaxRestarts && !sameAgain;
                default:
                    var patience = answered ? options.ResumeWait : failure.Reason == Reasons.NoSuchMember ? options.JoinWait : ignored ? TimeSpan.Zero : options.ResumeWait;
                    return FileErrors.IsOutage(failure) && stuck.Elapsed < patience;
            }
        }

        private async Task TryAsync(Gate.Arrival arrival, CancellationToken cancel)
        {
            var version = await source.CurrentAsync(null, workers, cancel).ConfigureAwait(false);
            var upload = new Upload(source, version, arrival, workers, options.Progress);
            await source.Uploads.WaitAsync(cancel).ConfigureAwait(false);
            try
            {
                await upload.RunAsync(await OpenAsync(cancel).ConfigureAwait(false), cancel).ConfigureAwait(false);
            }
            catch (CulvertException e) when (e.Reason == Reasons.WrongHash && upload.Resumed == 0)
            {
                // With no partial file to blame, only a change that kept the file's size and time makes another try worthwhile.
                sameAgain = (await source.CurrentAsync(version, workers, cancel).ConfigureAwait(false)).Offer.Sha256 == version.Offer.Sha256;
                throw;
            }
            finally
            {
                source.Uploads.Release();
                if (upload.Stored > upload.Resumed || (upload.Answered && !answered))
                {
                    stuck.Reset();
                    backoff.Reset();
                }
                answered |= upload.Answered;
                sent += upload.Sent;
            }
        }

        private async Task<PipeStream> OpenAsync(CancellationToken cancel)
        {
            using var opening = CancellationTokenSource.CreateLinkedTokenSource(cancel);
            opening.CancelAfter(TransferStream.SilenceLimit);
            try
            {
                return await pipe.OpenStreamAsync(player, FileOffer.Label, opening.Token).ConfigureAwait(false);
            }
            catch (OperationCanceledException) when (!cancel.IsCancellationRequested)
            {
                ignored = true;
                throw new CulvertException(Reasons.Timeout, $"the receiver did not answer the offer in {TransferStream.SilenceLimit.TotalSeconds} s: it must poll its pipe, and take streams");
            }
            catch (CulvertException e)
            {
                throw FileErrors.Hear(e);
            }
        }
    }
}
