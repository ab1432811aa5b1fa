using System;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Files;

namespace Culvert
{
    public sealed partial class Pipe
    {
        /// <summary>
        /// Sends a file to a member, and ends once that member has checked and saved it. It resumes by itself after an outage. After a
        /// cancellation or a restart, sending the same file again goes on from where it was.
        /// </summary>
        /// <returns>How many of the file's bytes were sent, over every try. That is 0 if this player had delivered the file already.</returns>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.NoSuchMember"/> for an absent player, and docs/file-protocol.md lists the others.</exception>
        public Task<long> SendFileAsync(FileSource file, string player, SendOptions? options = null, CancellationToken cancel = default) =>
            client.RunAsync(new FileSender(this, client.Network.Workers, file ?? throw new ArgumentNullException(nameof(file)),
                player ?? throw new ArgumentNullException(nameof(player)), options ?? new SendOptions()).RunAsync, cancel);

        /// <summary>Saves the file that a stream labelled <see cref="FileOffer.Label"/> offers, and closes the stream. Any other stream is refused.</summary>
        /// <exception cref="CulvertException">If it is <see cref="CulvertException.Temporary"/>, the rest of the file may come on a new stream.</exception>
        public Task<ReceivedFile> ReceiveFileAsync(PipeStream stream, FileFolder folder, ReceiveOptions? options = null, CancellationToken cancel = default) =>
            client.RunAsync(new FileReceiver(stream ?? throw new ArgumentNullException(nameof(stream)), client.Network.Workers,
                folder ?? throw new ArgumentNullException(nameof(folder)), options ?? new ReceiveOptions()).RunAsync, cancel);
    }
}
