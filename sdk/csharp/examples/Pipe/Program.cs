using System;
using System.IO;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Examples
{
    /// <summary>The twin of "culvert pipe": it spends a ticket, sends each line of standard input, and prints what the others send.</summary>
    internal static class Program
    {
        private static async Task<int> Main(string[] args) => MonoExit.With(await RunAsync(args));

        private static async Task<int> RunAsync(string[] args)
        {
            if (args.Contains("--help") || args.Contains("-h"))
            {
                Console.WriteLine(Flags.Usage);
                return 0;
            }
            using var interrupt = new CancellationTokenSource();
            Console.CancelKeyPress += (_, press) =>
            {
                press.Cancel = !interrupt.IsCancellationRequested; // a second one kills the process
                interrupt.CancelAfter(0);
            };
            try
            {
                var flags = new Flags(args);
                var ticket = Ticket.Parse(File.ReadAllText(flags.Ticket)); // which follows a byte-order mark
                using var client = new CulvertClient(new ClientConfig { SealedDatagrams = flags.Sealed });
                await TalkAsync(await client.JoinAsync(ticket, interrupt.Token), flags.Delivery, interrupt.Token);
                return 0;
            }
            catch (OperationCanceledException)
            {
                return 0;
            }
            catch (Exception e) when (e is CulvertException or ArgumentException or IOException or UnauthorizedAccessException or AggregateException)
            {
                Printer.Note($"culvert: {(e as AggregateException)?.InnerException?.Message ?? e.Message}");
                return 1;
            }
        }

        private static async Task TalkAsync(Pipe pipe, Delivery delivery, CancellationToken cancel)
        {
            Printer.Note($"joined {pipe.Name} as {pipe.Self.Player} over {pipe.Stats.Transport}");
            if (!pipe.CanSend)
            {
                Printer.Note("this ticket may not send: listening until interrupted");
            }
            pipe.Received += new Printer(pipe).Print;

            // A game would call Poll once a frame. This program has no frames, so it waits for events.
            Task? sending = null;
            do
            {
                pipe.Poll();
                sending ??= pipe.CanSend ? SendAndLeaveAsync(pipe, delivery, cancel) : null;
            }
            while (await pipe.WaitAsync(cancel));
            await (pipe.Error!.Reason == Reasons.Left && sending != null ? sending : Task.FromException(pipe.Error));
        }

        private static async Task SendAndLeaveAsync(Pipe pipe, Delivery delivery, CancellationToken cancel)
        {
            try
            {
                await Task.Factory.StartNew(() => Lines.Send(pipe, delivery), cancel, TaskCreationOptions.LongRunning, TaskScheduler.Default);
            }
            finally
            {
                await pipe.LeaveAsync(cancel); // the lines before a bad one still go
            }
        }
    }
}
