using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading.Tasks;

namespace Culvert.Tests.Scripted
{
    /// <summary>Plays the steps of the shared scenarios on a client. sdk/scenarios/README.md has their format.</summary>
    internal sealed class Runner : IDisposable
    {
        private const double Tick = 0.01, Patience = 2;
        private const int NonceSize = 16;

        private readonly List<byte[]> frames = new();
        private readonly Queue<string> results = new();
        private readonly List<Func<string?>> calls = new(); // each gives its result once it has one
        private int known, level;
        private byte[] nonce = Array.Empty<byte>();
        private readonly List<PipeStream> streams = new();
        private string lastEvent = "";
        private PipeStream? stream;

        public Runner(ClientConfig? config = null) => Client = new CulvertClient(Network, config ?? new ClientConfig { ReconnectTimeout = TimeSpan.FromSeconds(10) });

        public static Dictionary<string, List<string>> Scenarios { get; } = Load();

        public FakeNetwork Network { get; } = new();

        public CulvertClient Client { get; }

        public Pipe Pipe { get; private set; }

        public ScriptedConnection Relay { get; private set; }

        public Runner Play(params string[] lines)
        {
            foreach (string line in lines)
            {
                try
                {
                    Step(line.Split(' ', StringSplitOptions.RemoveEmptyEntries)
                        .Select(word => Regex.Match(word, @"^(\w)\*(\d+)$") is { Success: true } many ? new string(word[0], Number(many.Groups[2].Value)) : word).ToArray());
                }
                catch (InvalidOperationException e) when (e.InnerException == null)
                {
                    string waiting = string.Join(" ", frames.Select(frame => Script.Hex(frame.Take(40).ToArray())));
                    throw new InvalidOperationException($"{line}: {new string(e.Message.Take(200).ToArray())}; the frames waiting are [{waiting}]", e);
                }
            }
            return this;
        }

        /// <summary>Takes the frames that are waiting, each a type and a body.</summary>
        public byte[][] TakeFrames()
        {
            byte[][] taken = frames.ToArray();
            frames.Clear();
            return taken;
        }

        /// <summary>Fails unless the client ends within its stated time, from the middle of anything.</summary>
        public void Dispose()
        {
            var left = Client.Leave();
            Network.Advance(2.51);
            Check.That(left.IsCompleted && Network.Connections.All(connection => connection.Closed), "the client outlived its disposal");
            Network.Dispose();
        }

        private static Dictionary<string, List<string>> Load()
        {
            var scenarios = new Dictionary<string, List<string>>();
            List<string> steps = null;
            foreach (string line in Directory.GetFiles(Path.Combine(Program.Repository, "sdk/scenarios"), "*.txt").SelectMany(File.ReadLines).Select(line => line.Trim()))
            {
                if (line.StartsWith("= ", StringComparison.Ordinal))
                {
                    scenarios[line[2..]] = steps = new();
                }
                else if (line != "" && line[0] != '#')
                {
                    steps.Add(line);
                }
            }
            return scenarios;
        }

        private static int Number(string word) => int.Parse(word, CultureInfo.InvariantCulture);

        private static string Outcome(Task task) => task.Exception?.InnerException is { } e ? ((CulvertException)e).Reason : "ok";

        private void Step(string[] words)
        {
            string[] args = words.Skip(1).ToArray();
            string text = string.Join(" ", args);
            Action step = words[0] switch
            {
                "after" => () => Play(Scenarios[text].ToArray()),
                "repeat" => () => Repeat(Number(args[0]), () => Step(args.Skip(1).ToArray())),
                "wait" => () => Repeat(Number(text) / 10, PassTick),
                "relay" => () => Relay.Say(args),
                "on" => () => Relay = Network.Connections[Number(text) - 1],
                "cut" => () => Relay.Cut(),
                "silence" => () => Relay.Silent = true,
                "broker" => () => Network.BrokerAnswer = args,
                "client" => () => Await(() => TakeFrame(args)),
                "event" => () => Expect(text, NextEvent),
                "last" => () => Check.Equal(text, Pipe.Poll() > 0 ? lastEvent : ""),
                "result" => () => Expect(text, NextResult),
                "renewed" => () => Check.Equal(text, Network.LastRenewal.Bearer),
                "reported" => () => Check.Equal("/v1/tokens/renew" + (text == "none" ? "" : $"?lost={text}"), Network.LastRenewal.Path),
                "total" => () => CheckTotal(Relay.Totals[Script.Types[args[0]]], Number(args[1]), Number(args[2])),
                "quiet" => () => CheckQuiet(text),
                _ => Call(words[0], args),
            };
            step();
            Settle();
        }

        // What the game would do.
        private Action Call(string verb, string[] args) => verb switch
        {
            "join" => () => Start(Client.JoinAsync(FakeNetwork.TicketFor("one", "first")), pipe => (Pipe = pipe).Received += Describe),
            "leave" => () => Start(Pipe.LeaveAsync()),
            "flush" => () => Start(Pipe.FlushAsync()),
            "open" => () => Start(Pipe.OpenStreamAsync(args[0], args[1]), opened => streams.Add(stream = opened)),
            "stream" => () => stream = streams[Number(args[0]) - 1],
            "share" => () => Check.Equal(args[2], stream.Share(args[0], Number(args[1])) ? "shared" : "alone"),
            "send" => () => Send(Enum.Parse<Delivery>(args[0], true), Encoding.UTF8.GetBytes(args[1]), args.Skip(2).ToArray()),
            "level" => () => level = Number(args[0]),
            "hear" => () => Hear(args.Select(list => list.Split(':'))),
            "metadata" => () => Check.Equal(args[1], Pipe.Members.Append(Pipe.Self).Single(member => member.Player == args[0]).Metadata),
            "block" => () => Pipe.Block(args[0]),
            "unblock" => () => Pipe.Unblock(args[0]),
            "accept" => () => stream.Accept(),
            "refuse" => () => stream.Refuse(),
            "write" => () => Check.That(stream.WriteAsync(Encoding.UTF8.GetBytes(args[0])).AsTask().IsCompletedSuccessfully, "the write waits"),
            "end" => () => stream.CloseWrite(),
            "close" => () => stream.Dispose(),
            "read" => () => ReadToEnd(stream),
            _ => throw new InvalidOperationException("no such step"),
        };

        private void Send(Delivery delivery, byte[] data, string[] to) =>
            Try(to.Length == 0 ? () => Pipe.Broadcast(data, delivery, level) : (Action)(() => Pipe.Send(data, delivery, to, level)));

        private void Hear(IEnumerable<string[]> lists) =>
            Try(() => Pipe.SetHearing(lists.ToDictionary(list => list[0], list => (IReadOnlyList<string>)list[1].Split(',', StringSplitOptions.RemoveEmptyEntries))));

        // Only a failure has a result.
        private void Try(Action call)
        {
            try
            {
                call();
            }
            catch (CulvertException e)
            {
                results.Enqueue(e.Reason);
            }
        }

        private void Start(Task task) => calls.Add(() => task.IsCompleted ? Outcome(task) : null);

        private void Start<T>(Task<T> task, Action<T> use) => calls.Add(() =>
        {
            if (task.IsCompletedSuccessfully)
            {
                use(task.Result);
            }
            return task.IsCompleted ? Outcome(task) : null;
        });

        private void ReadToEnd(PipeStream from)
        {
            byte[] buffer = new byte[4096];
            var text = new StringBuilder();
            var read = from.ReadAsync(buffer).AsTask();
            calls.Add(() =>
            {
                for (; read.IsCompletedSuccessfully && read.Result > 0; read = from.ReadAsync(buffer).AsTask())
                {
                    text.Append(Encoding.UTF8.GetString(buffer, 0, read.Result));
                }
                return read.IsCompleted ? $"{Outcome(read)} {text}" : null;
            });
        }

        private void Describe(PipeEvent e)
        {
            stream = e.Stream ?? stream;
            lastEvent = $"{e.Kind}".ToLowerInvariant() + e.Kind switch
            {
                EventKind.Message => $" {e.From} {$"{e.Delivery}".ToLowerInvariant()} {Encoding.UTF8.GetString(e.Data)} {e.Sequence} {e.Missed}",
                EventKind.Stream => $" {e.From} {e.Stream.Label}",
                _ => $" {(e.From != "" ? e.From : e.Error?.Reason)}".TrimEnd(),
            };
        }

        private string NextEvent() => Pipe?.Poll(1) > 0 ? lastEvent : "";

        private string NextResult() => results.TryDequeue(out string result) ? result : "";

        private void Settle()
        {
            Network.Advance(0);
            foreach (var call in calls.ToList())
            {
                if (call() is { } result)
                {
                    results.Enqueue(result);
                    calls.Remove(call);
                }
            }
            for (; known < Network.Connections.Count; known++)
            {
                Relay = Network.Connections[known];
            }
            Relay?.Receive(frames);
        }

        private void PassTick()
        {
            Network.Connections.ToList().ForEach(connection => connection.AnswerPing());
            Network.Advance(Tick);
            Settle();
        }

        private static void Repeat(int count, Action action)
        {
            for (int i = 0; i < count; i++)
            {
                action();
            }
        }

        private void Await(Func<bool> done)
        {
            for (double until = Network.Now + Patience; !done(); PassTick())
            {
                Check.That(Network.Now < until, "it did not come");
            }
        }

        private void Expect(string want, Func<string> next)
        {
            string got = "";
            Await(() => (got = next()) != "");
            Check.Equal(want, got);
        }

        private static void CheckTotal(long total, int least, int most) => Check.That(total >= least && total <= most, $"it is {total}");

        private void CheckQuiet(string milliseconds)
        {
            Repeat(Number(milliseconds) / 10, PassTick);
            Check.Equal("0", frames.Count + NextResult() + NextEvent());
        }

        // Removes the next frame if it is the one described.
        private bool TakeFrame(string[] words)
        {
            if (frames.Count == 0 || frames[0][0] != Script.Types[words[0]])
            {
                return false;
            }
            var rest = frames[0].AsSpan(1);
            foreach (string word in words.Skip(1))
            {
                bool isNonce = word.EndsWith("-nonce", StringComparison.Ordinal);
                var field = word == "..." ? rest : isNonce ? rest[..NonceSize] : Script.Encode(new[] { word });
                if (!rest.StartsWith(field) || (isNonce && word != "any-nonce" && field.SequenceEqual(nonce) != (word == "same-nonce")))
                {
                    return false;
                }
                rest = rest[field.Length..];
            }
            if (!rest.IsEmpty)
            {
                return false;
            }
            if (words[0] == "Join")
            {
                int at = 2;
                Script.ReadNumber(frames[0], ref at);
                nonce = frames[0].AsSpan(at + 1, NonceSize).ToArray();
            }
            frames.RemoveAt(0);
            return true;
        }
    }
}
