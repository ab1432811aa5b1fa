using System;
using System.Globalization;
using System.Text;
using System.Threading.Tasks;
using Culvert.GameServer;
using Godot;
using Environment = System.Environment;

namespace Culvert.Samples
{
    /// <summary>Players meet through Godot's own multiplayer. Its server hands each a ticket, and they chat through a pipe.</summary>
    public partial class Chat : Control
    {
        private const string Address = "127.0.0.1", PipeName = "chat";
        private const int Port = 7000, ServerPeer = 1, MaxShown = 800;

        private readonly CulvertClient client = new();
        private readonly string match = Guid.NewGuid().ToString("N");
        private GameServerClient? server;
        private Pipe? pipe;

        public override void _Ready()
        {
            GetNode<Button>("Host").Pressed += () => Run(HostAsync);
            GetNode<Button>("Join").Pressed += () => Start(peer => peer.CreateClient(Address, Port));
            GetNode<LineEdit>("Draft").TextSubmitted += Say;
        }

        public override void _Process(double delta) => client.Poll();

        public override void _ExitTree()
        {
            client.Dispose();
            server?.Dispose();
        }

        private static string NameOf(long peer) => peer.ToString(CultureInfo.InvariantCulture);

        private async Task HostAsync()
        {
            var broker = server ??= new GameServerClient(new GameServerConfig
            {
                BrokerUrl = Environment.GetEnvironmentVariable("CULVERT_BROKER") ?? "http://127.0.0.1:7700",
                BrokerPin = Environment.GetEnvironmentVariable("CULVERT_BROKER_PIN"),
                ApiKey = Environment.GetEnvironmentVariable("CULVERT_API_KEY") ?? "",
            });

            // The name comes from the connection, and never from the player.
            async Task InviteAsync(long peer) => RpcId(peer, nameof(TakeTicket), (await broker.TicketAsync(match, new MemberRequest(NameOf(peer), PipeName))).ToJson());
            if (Start(peer => peer.CreateServer(Port)))
            {
                Multiplayer.PeerConnected += peer => Run(() => InviteAsync(peer));
                Multiplayer.PeerDisconnected += peer => Run(() => broker.KickAsync(match, NameOf(peer)));
                await InviteAsync(ServerPeer);
            }
        }

        private bool Start(Func<ENetMultiplayerPeer, Error> start)
        {
            var peer = new ENetMultiplayerPeer();
            peer.SetBindIP(Address);
            var error = start(peer);
            if (error != Error.Ok)
            {
                Print($"Cannot use port {Port}: {error}");
                return false;
            }
            Multiplayer.MultiplayerPeer = peer;
            GetNode<Button>("Host").Disabled = GetNode<Button>("Join").Disabled = true;
            return true;
        }

        [Rpc(MultiplayerApi.RpcMode.Authority, CallLocal = true, TransferMode = MultiplayerPeer.TransferModeEnum.Reliable)]
        private void TakeTicket(string json) => Run(async () =>
        {
            pipe = await client.JoinAsync(Ticket.Parse(json));
            pipe.Received += e => Print(e.Kind == EventKind.Message
                ? $"{e.From}: {Encoding.UTF8.GetString(e.Data.Slice(0, Math.Min(e.Data.Length, MaxShown)))}"
                : $"{e.Kind} {e.From} {e.Error?.Message}");
            Print($"You are {pipe.Self.Player}.");
        });

        private void Say(string text)
        {
            if (pipe is { CanSend: true })
            {
                pipe.Broadcast(Encoding.UTF8.GetBytes(text), Delivery.Reliable);
                Print($"You: {text}");
                GetNode<LineEdit>("Draft").Clear();
            }
        }

        // Godot resumes each await on its main thread.
        private async void Run(Func<Task> work)
        {
            try
            {
                await work();
            }
            catch (Exception e) when (e is CulvertException or ArgumentException)
            {
                Print(e.Message);
            }
        }

        private void Print(string line) => GetNode<RichTextLabel>("Log").AddText(line + "\n");
    }
}
