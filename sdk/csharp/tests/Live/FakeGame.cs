using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;
using System.Threading.Tasks;
using Culvert.Networking;
using Culvert.Unity;

namespace Culvert.Tests.Live
{
    /// <summary>A networking library with every program in one process. Player 0's is the server. A message takes a frame.</summary>
    internal sealed class FakeGame : IDisposable
    {
        private readonly Queue<Action> inFlight = new();
        private ulong spawns;

        public FakeGame(int programs, bool dedicated = false)
        {
            Dedicated = dedicated;
            Sessions = Enumerable.Range(0, programs).Select(i => new PipeSession(e => Log.Add($"{i}: {e.Message}"))).ToArray();
            Sessions[0].Issuer = new BrokerIssuer(() => Server.ApiKey);
        }

        public bool Dedicated { get; }

        public PipeSession[] Sessions { get; }

        public List<string> Log { get; } = new();

        /// <summary>Each message that a component got, as "PROGRAM PIPE OWNER SENDER TEXT".</summary>
        public List<string> Heard { get; } = new();

        /// <summary>Returns each program's copy of the object. A pipe whose name starts with "direct" is one.</summary>
        public Copy[] Spawn(ulong owner, params string[] pipes)
        {
            var copies = new Copy[Sessions.Length];
            spawns++;
            for (int i = 0; i < copies.Length; i++)
            {
                var copy = copies[i] = new Copy(this, copies, i) { Owner = owner, Id = spawns };
                foreach (string name in pipes)
                {
                    var pipe = copy.Pipes[name] = name.StartsWith("direct", StringComparison.Ordinal)
                        ? Sessions[i].Add(copy, new DirectSettings { Name = name, ListenAddress = "127.0.0.1:0" })
                        : Sessions[i].Add(copy, new RelaySettings { Name = name, BrokerUrl = Server.Url, BrokerPin = Server.Pin });
                    pipe.DataReceived += (sender, data) => Heard.Add($"{copy.Program} {name} {copy.Owner} {sender} {Encoding.UTF8.GetString(data.ToArray())}");
                }
            }
            return copies;
        }

        public async Task UntilAsync(Func<bool> holds, string what)
        {
            try
            {
                await Player.UntilAsync(() => Frame() && holds(), what);
            }
            catch (InvalidOperationException e)
            {
                throw new InvalidOperationException($"{e.Message}\nheard: {string.Join(" | ", Heard)}\nlog: {string.Join(" | ", Log)}", e);
            }
        }

        public Task ConnectedAsync(PlayerPipe pipe, int others) => UntilAsync(() => pipe.Pipe?.Members.Count == others, $"{pipe.Name} has {others} others");

        /// <summary>Broadcasts the text, and checks who hears it.</summary>
        public async Task SayAsync(PlayerPipe pipe, string text, params int[] programs)
        {
            Heard.Clear();
            Check.That(pipe.Broadcast(Encoding.UTF8.GetBytes(text)), "the broadcast was not taken");
            var flushed = pipe.Pipe.FlushAsync();
            await UntilAsync(() => flushed.IsCompleted && Frame() && Heard.Count >= programs.Length, $"\"{text}\" is heard");
            Check.Equal(string.Join("|", programs.Select(i => $"{i} {pipe.Name} {pipe.Owner} {pipe.Owner} {text}")), string.Join("|", Heard.OrderBy(line => line, StringComparer.Ordinal)));
        }

        public void Dispose() => Array.ForEach(Sessions, session => session.Dispose());

        private bool Frame()
        {
            for (int count = inFlight.Count; count > 0; count--)
            {
                inFlight.Dequeue()();
            }
            Array.ForEach(Sessions, session => session.Update());
            return true;
        }

        internal sealed class Copy : IPlayerObject
        {
            private readonly FakeGame game;
            private readonly Copy[] copies;

            public Copy(FakeGame game, Copy[] copies, int program) => (this.game, this.copies, Program) = (game, copies, program);

            public event Action<ulong, string> ReceivedFromPlayer;

            public event Action<string> ReceivedFromServer;

            public int Program { get; }

            public Dictionary<string, PlayerPipe> Pipes { get; } = new();

            /// <summary>What the server has sent to this copy.</summary>
            public List<string> Signals { get; } = new();

            /// <summary>Whether the server holds that this program does not see the object.</summary>
            public bool Hidden { get; set; }

            public ulong? Owner { get; set; }

            public ulong Id { get; set; }

            public ulong? LocalPlayer => IsServer && game.Dedicated ? null : (ulong)Program;

            public bool IsServer => Program == 0;

            public PlayerPipe this[string name] => Pipes[name];

            public bool IsVisibleTo(ulong player) => !copies[player].Hidden;

            public void SendToServer(string message) => game.inFlight.Enqueue(() => copies[0].ReceivedFromPlayer?.Invoke((ulong)Program, message));

            public void SendToPlayer(ulong player, string message) => game.inFlight.Enqueue(() =>
            {
                copies[player].Signals.Add(message);
                copies[player].ReceivedFromServer?.Invoke(message);
            });
        }
    }
}
