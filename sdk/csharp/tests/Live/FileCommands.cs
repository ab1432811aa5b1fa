using System;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Threading.Tasks;

namespace Culvert.Tests.Live
{
    /// <summary>The two ends of a transfer, as processes that a Go test can kill. Each can pause at an offset until its input has a line.</summary>
    internal static class FileCommands
    {
        /// <summary>The arguments are the file, and where to pause.</summary>
        public static async Task Send(string[] args)
        {
            using var alice = await Player.JoinAsync("files", "alice");
            var file = args.Length > 1
                ? new FileSource(new WatchedStream(File.ReadAllBytes(args[0]), PauseAt(args[1])), Path.GetFileName(args[0]))
                : new FileSource(args[0]);
            Console.WriteLine($"Sent: {await alice.Pipe.SendFileAsync(file, "bob", new SendOptions { JoinWait = Player.Patience, Progress = new Resumptions() })}");
        }

        /// <summary>The arguments are the file, and then the players.</summary>
        public static async Task SendToEach(string[] args)
        {
            using var alice = await Player.JoinAsync("files", "alice");
            var file = new FileSource(args[0]);
            await Task.WhenAll(args.Skip(1).Select(player => alice.Pipe.SendFileAsync(file, player)));
        }

        /// <summary>The arguments are the folder, and where to pause.</summary>
        public static async Task Receive(string[] args)
        {
            using var bob = await Player.JoinAsync("files", "bob");
            var folder = new FileFolder(args[0]);
            if (args.Length > 1)
            {
                var (measure, pause) = (folder.Disk.Measure, PauseAt(args[1]));
                folder.Disk.Measure = () =>
                {
                    pause(new DirectoryInfo(folder.Path).GetFiles().Sum(partial => partial.Length));
                    return measure();
                };
            }
            while (true)
            {
                try
                {
                    var stream = (await bob.NextAsync(EventKind.Stream)).Stream;
                    Console.WriteLine($"Saved: {(await bob.Pipe.ReceiveFileAsync(stream, folder, new ReceiveOptions { Progress = new Resumptions() })).Path}");
                    return;
                }
                catch (CulvertException e) when (e.Temporary)
                {
                    Console.WriteLine($"Interrupted: {e.Message}");
                }
            }
        }

        private static Action<long> PauseAt(string offset)
        {
            long at = long.Parse(offset, CultureInfo.InvariantCulture);
            return position =>
            {
                if (position >= at)
                {
                    at = long.MaxValue;
                    Console.WriteLine($"Paused: {position}");
                    Console.ReadLine();
                }
            };
        }

        private sealed class Resumptions : IProgress<FileProgress>
        {
            private long last = -1;

            public void Report(FileProgress value)
            {
                if (value.Resumed != last)
                {
                    Console.WriteLine($"Resumed: {last = value.Resumed}");
                }
            }
        }
    }
}
