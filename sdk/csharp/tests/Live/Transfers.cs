using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Files;

namespace Culvert.Tests.Live
{
    /// <summary>Files between C# players, through a real relay.</summary>
    internal static class Transfers
    {
        public static async Task NothingIsOverwrittenOrSentTwice()
        {
            using var pair = await Pair.JoinAsync("names");
            File.WriteAllText(pair.PathOf("MAP.bin"), "mine");
            Process.Start("ln", $"-s nowhere \"{pair.PathOf("map (1).bin")}\"").WaitForExit();
            var file = new FileSource(new MemoryStream(new byte[] { 1, 2, 3 }), "map.bin", new byte[] { 7 });
            foreach (bool again in new[] { false, true })
            {
                var (sent, received) = await pair.StartAsync(file);
                var got = await received;
                Check.Equal((again ? 0 : 3, again, pair.PathOf("map (2).bin"), "alice", (byte)7), (await sent, got.Existed, got.Path, got.Offer.From, got.Offer.Metadata.ToArray()[0]));
            }
            Check.Equal("mine", File.ReadAllText(pair.PathOf("MAP.bin")));
            Check.Equal(pair.PathOf("_.._nul_"), (await (await pair.StartAsync(new FileSource(new MemoryStream(), "../nul. "))).Received).Path);
        }

        public static async Task BothSidesGetTheSameReason()
        {
            using var pair = await Pair.JoinAsync("reasons");
            var file = new FileSource(new MemoryStream(new byte[2000]), "a");
            async Task FailsAsync(string reason, string senderSees, string receiverSees, ReceiveOptions options)
            {
                var (sent, received) = await pair.StartAsync(file, options);
                Check.Fails(reason, senderSees, sent);
                Check.Fails(reason, receiverSees, received);
                Check.That(!sent.Exception.Message.Contains(pair.Folder.Path) && !((CulvertException)received.Exception.InnerException).Temporary, sent.Exception.Message);
            }
            await FailsAsync(Reasons.TooLarge, "limit is 1999", "limit is 1999", new ReceiveOptions { MaxSize = 1999 });
            await FailsAsync(Reasons.Refused, "does not want", "does not want", new ReceiveOptions { Accept = (_, _) => Task.FromResult(false) });
            await FailsAsync(Reasons.DiskFull, "too little room", "lower KeepFree", new ReceiveOptions { KeepFree = long.MaxValue });
            Check.Equal(0, Directory.GetFiles(pair.Folder.Path).Length);
            Directory.Delete(pair.Folder.StatePath, recursive: true);
            File.WriteAllText(pair.Folder.StatePath, "");
            await FailsAsync(Reasons.StorageFailed, "cannot read or store", pair.Folder.StatePath, null);
            Check.Fails(Reasons.NoSuchMember, "wait for it to join", pair.Alice.Pipe.SendFileAsync(file, "nobody"));
            Check.Fails(Reasons.StorageFailed, "archive", pair.Alice.Pipe.SendFileAsync(new FileSource(pair.Folder.Path), "bob"));
            Check.Fails(Reasons.StorageFailed, "missing", pair.Alice.Pipe.SendFileAsync(new FileSource(pair.PathOf("missing")), "bob"));
        }

        public static async Task ACancelledTransferResumesAndASpoiltOneStartsAgain()
        {
            using var pair = await Pair.JoinAsync("cancel");
            foreach (bool spoil in new[] { false, true })
            {
                using var cancel = new CancellationTokenSource();
                byte[] content = Enumerable.Range(0, 300_000).Select(n => (byte)(n / 1000)).ToArray();
                var file = new FileSource(new WatchedStream(content, at => _ = at > 0 && cancel.Token.WaitHandle.WaitOne()), $"{spoil}");
                var (sent, received) = await pair.StartAsync(file, cancel: cancel.Token);
                await Player.UntilAsync(() => pair.Partials.Any(partial => partial.Length == FileWire.ChunkSize), "the first chunk is stored");
                cancel.Cancel();
                Check.Throws<OperationCanceledException>(() => sent.GetAwaiter().GetResult());
                Check.Fails(Reasons.Canceled, "stopped the transfer", received);
                long kept = pair.Partials.Single().Length; // the next chunk may have begun before the close
                if (spoil)
                {
                    File.WriteAllText(pair.Partials.Single().FullName, "x");
                }
                (sent, received) = await pair.StartAsync(file);
                if (spoil)
                {
                    Check.Fails(Reasons.WrongHash, "discarded", received);
                    received = await pair.ReceiveAsync();
                }
                Check.Equal(spoil ? (2 * content.Length) - 1 : content.Length - kept, await sent);
                Check.That(File.ReadAllBytes((await received).Path).SequenceEqual(content) && pair.Partials.Length == 0, "the copy differs, or a partial file is left");
            }
        }

        public static async Task AFileThatChangesIsSentAsItNowIs()
        {
            using var pair = await Pair.JoinAsync("changes");
            using var dir = new TempFolder();
            string path = Path.Combine(dir.Path, "log");
            File.WriteAllText(path, "old");
            var (sent, received) = await pair.StartAsync(new FileSource(path), new ReceiveOptions { Accept = async (_, cancel) => { await File.WriteAllTextAsync(path, "newer", cancel); return true; } });
            Check.Fails(Reasons.SourceChanged, "changed", received);
            Check.Equal(("newer", 5), (File.ReadAllText((await await pair.ReceiveAsync()).Path), await sent));
        }

        public static async Task DisposingDoesNotWaitForTheGamesAnswer()
        {
            using var pair = await Pair.JoinAsync("dispose");
            var sent = pair.Alice.Pipe.SendFileAsync(new FileSource(new MemoryStream(), "a"), "bob", new SendOptions { ResumeWait = TimeSpan.Zero });
            var stream = (await pair.Bob.NextAsync(EventKind.Stream)).Stream;
            var game = new StuckThread();
            SynchronizationContext.SetSynchronizationContext(game);
            var received = pair.Bob.Pipe.ReceiveFileAsync(stream, pair.Folder, new ReceiveOptions { Accept = (_, _) => Task.FromResult(true) });
            SynchronizationContext.SetSynchronizationContext(null);
            await Player.UntilAsync(() => game.Asked, "the game's thread is asked");
            pair.Bob.Dispose();
            Check.Throws<OperationCanceledException>(() => received.GetAwaiter().GetResult());
            Check.Throws<CulvertException>(() => sent.GetAwaiter().GetResult());
        }

        private sealed class StuckThread : SynchronizationContext
        {
            public volatile bool Asked;

            public override void Post(SendOrPostCallback d, object state) => Asked = true;
        }

        private sealed class Pair : IDisposable
        {
            private readonly TempFolder dir = new();

            private Pair(Player alice, Player bob) => (Alice, Bob, Folder) = (alice, bob, new FileFolder(dir.Path));

            public Player Alice { get; }

            public Player Bob { get; }

            public FileFolder Folder { get; }

            public FileInfo[] Partials => new DirectoryInfo(dir.Path).GetFiles(".culvert-partial-*");

            // Bob is first, so that Alice knows of him from the start.
            public static async Task<Pair> JoinAsync(string match) => new(bob: await Player.JoinAsync(match, "bob"), alice: await Player.JoinAsync(match, "alice"));

            public string PathOf(string name) => Path.Combine(dir.Path, name);

            public async Task<(Task<long> Sent, Task<ReceivedFile> Received)> StartAsync(FileSource file, ReceiveOptions options = null, CancellationToken cancel = default) =>
                (Alice.Pipe.SendFileAsync(file, "bob", null, cancel), await ReceiveAsync(options));

            public async Task<Task<ReceivedFile>> ReceiveAsync(ReceiveOptions options = null) =>
                Bob.Pipe.ReceiveFileAsync((await Bob.NextAsync(EventKind.Stream)).Stream, Folder, options);

            public void Dispose()
            {
                Alice.Dispose();
                Bob.Dispose();
                dir.Dispose();
            }
        }
    }
}
