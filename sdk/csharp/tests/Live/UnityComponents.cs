using System;
using System.Linq;
using System.Reflection;
using System.Threading.Tasks;
using Culvert.Unity;
using UnityEditor;
using UnityEngine;

namespace Culvert.Tests.Live
{
    /// <summary>The components themselves, as a Netcode host. The test sends them the engine's messages.</summary>
    internal static class UnityComponents
    {
        public static async Task AHostHearsAPlayerAndEachWayOfStoppingClosesThePipe()
        {
            foreach (Action stop in new Action[] { AssemblyReloadEvents.OnBeforeAssemblyReload, () => Send(new CulvertRuntime(), "OnDestroy"), Play })
            {
                Play();
                RelayPipe own = Spawn(0), other = Spawn(7);
                ulong? sender = null;
                other.onDataReceived += (from, _) => sender = from; // before its Awake
                Send(own, "Awake");
                Send(other, "Awake");
                await UntilAsync(() => own.IsConnected);
                using var player = await Player.JoinAsync(CulvertRuntime.Session.Match, "7");
                player.Pipe.Broadcast(new byte[1]);
                await UntilAsync(() => sender == 7);
                Check.That(own.IsOwner && own.Broadcast(new byte[1], Delivery.Reliable), "the host cannot broadcast");
                Check.Equal("0", (await player.NextAsync(EventKind.Message)).From);

                stop();
                Check.Equal(Reasons.Left, (await player.NextAsync(EventKind.Left)).Error.Reason);
                Check.That(!own.IsConnected && !own.Broadcast(new byte[1]), "the pipe has outlived its session");
                Send(own, "OnDestroy");
            }
            Check.Equal("", string.Join("|", Debug.Lines));
        }

        public static void WebGLAndAMissingAdapterAreNamed()
        {
            Send(new GameObject("bare", typeof(DirectPipe)).GetComponent<DirectPipe>(), "Awake");
            Check.That(Debug.Lines.Last().Contains("needs an adapter", StringComparison.Ordinal), Debug.Lines.Last());
            Application.platform = RuntimePlatform.WebGLPlayer;
            var pipe = Spawn(0);
            Send(pipe, "Awake");
            Application.platform = RuntimePlatform.LinuxPlayer;
            Check.That(Debug.Lines.Last() == CulvertRuntime.WebGLUnsupported && !pipe.Broadcast(new byte[1]), Debug.Lines.Last());
            Debug.Lines.Clear();
        }

        private static void Play()
        {
            typeof(CulvertRuntime).GetMethod("Begin", BindingFlags.Static | BindingFlags.NonPublic).Invoke(null, null);
            typeof(ApiKey).GetMethod("Register", BindingFlags.Static | BindingFlags.NonPublic).Invoke(null, null);
        }

        private static RelayPipe Spawn(ulong owner)
        {
            var player = new GameObject("player", typeof(NetcodePipeAdapter), typeof(RelayPipe));
            var adapter = player.GetComponent<NetcodePipeAdapter>();
            (adapter.IsSpawned, adapter.IsServer, adapter.IsClient, adapter.OwnerClientId) = (true, true, true, owner);
            var pipe = player.GetComponent<RelayPipe>();
            (pipe.Settings.Name, pipe.Settings.BrokerUrl) = ("game", Server.Url);
            return pipe;
        }

        private static Task UntilAsync(Func<bool> holds) => Player.UntilAsync(() =>
        {
            Send(new CulvertRuntime(), "Update");
            return holds();
        }, "the components have caught up");

        private static void Send(Component component, string message) =>
            component.GetType().GetMethod(message, BindingFlags.Instance | BindingFlags.NonPublic).Invoke(component, null);
    }
}
