using System;
using System.Diagnostics;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Net;

namespace Culvert.Files
{
    /// <summary>The receiver's side of one stream: it reads the offer, asks the game, and keeps the sender informed while the file is saved.</summary>
    internal sealed class FileReceiver
    {
        private static readonly TimeSpan HeartbeatInterval = TimeSpan.FromSeconds(5);

        private readonly PipeStream stream;
        private readonly Workers workers;
        private readonly FileFolder folder;
        private readonly ReceiveOptions options;
        private readonly TaskScheduler game = SynchronizationContext.Current == null ? TaskScheduler.Default : TaskScheduler.FromCurrentSynchronizationContext();
        private volatile Download? download;

        public FileReceiver(PipeStream stream, Workers workers, FileFolder folder, ReceiveOptions options) =>
            (this.stream, this.workers, this.folder, this.options) = (stream, workers, folder, options);

        public async Task<ReceivedFile> RunAsync(CancellationToken cancel)
        {
            if (stream.Label != FileOffer.Label)
            {
                stream.Refuse("that member takes only files");
                throw new CulvertException(Reasons.Refused, $"the stream is labelled \"{stream.Label}\", and a file's is \"{FileOffer.Label}\"");
            }
            try
            {
                return await ConverseAsync(cancel).ConfigureAwait(false);
            }
            catch (CulvertException e)
            {
                e.Temporary = e.Reason is Reasons.Canceled or Reasons.SourceChanged or Reasons.Replaced
                    || (e.Reason == Reasons.WrongHash && download?.Resumed > 0) || FileErrors.IsOutage(e);
                throw;
            }
        }

        private async Task<ReceivedFile> ConverseAsync(CancellationToken cancel)
        {
            using var transfer = new TransferStream(stream, cancel);
            using var saving = CancellationTokenSource.CreateLinkedTokenSource(transfer.Stopped);
            var reporting = Task.CompletedTask;
            ReceivedFile received;
            try
            {
                stream.Accept();
                reporting = ReportAsync(transfer, saving.Token);
                received = await SaveAsync(await ConsiderAsync(transfer).ConfigureAwait(false), transfer).ConfigureAwait(false);
            }
            catch (Exception e)
            {
                transfer.Abort(e is CulvertException failure ? FileErrors.Hear(failure) : e).Throw();
                throw;
            }
            finally
            {
                saving.Cancel();
                await reporting.ConfigureAwait(false);
            }
            try
            {
                await transfer.WriteAsync(FileWire.Encode(Reply.Saved, received.Offer.Size)).ConfigureAwait(false);
            }
            catch (Exception e) when (e is CulvertException or OperationCanceledException)
            {
                transfer.Abort(e); // the file is saved, and a sender that offers it again is told so
            }
            return received;
        }

        private async Task<FileOffer> ConsiderAsync(TransferStream transfer)
        {
            var offer = await FileWire.ReadOfferAsync(stream.Player, transfer.ReadExactlyAsync).ConfigureAwait(false);
            if (options.MaxSize > 0 && offer.Size > options.MaxSize)
            {
                throw new CulvertException(Reasons.TooLarge, $"the file has {offer.Size} bytes, and the receiver's limit is {options.MaxSize}");
            }
            // The game's thread may be the one that is disposing the client, so a stop does not wait for its answer.
            var stopped = transfer.Stopped;
            if (options.Accept is { } accept
                && !await Task.Factory.StartNew(() => accept(offer, stopped), stopped, TaskCreationOptions.DenyChildAttach, game).Unwrap()
                    .ContinueWith(answer => answer, TaskScheduler.Default).OrCancel(stopped).Unwrap().ConfigureAwait(false))
            {
                throw new CulvertException(Reasons.Refused, "the receiver does not want the file");
            }
            // This fails if the stream has died meanwhile, so that the offer does not replace its successor.
            await transfer.WriteAsync(FileWire.Encode(Reply.Progress, 0)).ConfigureAwait(false);
            return offer;
        }

        private async Task<ReceivedFile> SaveAsync(FileOffer offer, TransferStream transfer)
        {
            download = new Download(folder, offer, options, transfer);
            folder.Claim(download.Key, transfer);
            try
            {
                await folder.Downloads.WaitAsync(transfer.Stopped).ConfigureAwait(false);
                try
                {
                    return await workers.RunOnThread("Culvert download", download.Run).ConfigureAwait(false);
                }
                finally
                {
                    folder.Downloads.Release();
                }
            }
            finally
            {
                folder.Unclaim(download.Key, transfer);
            }
        }

        // It also finds out that the stream has ended, while the game is deciding or the disk is busy.
        private async Task ReportAsync(TransferStream transfer, CancellationToken done)
        {
            var silent = Stopwatch.StartNew();
            try
            {
                for (long told = 0; ;)
                {
                    await Task.Delay(Download.ProgressInterval, done).ConfigureAwait(false);
                    long stored = download?.Stored ?? 0;
                    if (stored != told || silent.Elapsed >= HeartbeatInterval)
                    {
                        await transfer.WriteAsync(FileWire.Encode(Reply.Progress, told = stored)).ConfigureAwait(false);
                        silent.Restart();
                    }
                }
            }
            catch (OperationCanceledException)
            {
                // The transfer has ended.
            }
            catch (CulvertException e)
            {
                transfer.Stop(e);
            }
        }
    }
}
